"""Fetches the official binary files into the user's cache."""

import re
import time
from pathlib import Path
from urllib.parse import quote

from fdsl_gen import Error
from fdsl_gen.store.room import require_room
from sketch_builder.catalogue import official

BASE_URL = "https://storage.googleapis.com/quickdraw_dataset/full/binary/"
ATTEMPTS = 3
_CONNECT, _READ = 4, 30  # seconds to connect, which each attempt adds to; and to wait for more bytes


def cache_folder() -> Path:
    import pooch

    return Path(pooch.os_cache("fdsl-toolkit"))


def fetch(names: list[str], base_url: str, progress: bool) -> dict[str, Path]:
    """Each class's file. One is kept only once its SHA-256 is right, and is checked again on every use."""
    import pooch
    import requests

    folder, base_url = cache_folder() / "quickdraw", base_url.rstrip("/") + "/"
    paths = {name: folder / f"{name}.bin" for name in names}
    missing = [name for name in names if not paths[name].exists()]
    needed = sum(official(name).size for name in missing)
    require_room(folder, f"{len(missing)} downloads", needed, "set XDG_CACHE_HOME", progress)
    pooch.get_logger().setLevel("ERROR")
    for name, path in paths.items():
        for attempt in range(1, ATTEMPTS + 1):
            timeout = attempt * _CONNECT, _READ
            downloader = pooch.HTTPDownloader(progressbar=progress, timeout=timeout, chunk_size=1 << 16)
            try:
                pooch.retrieve(base_url + quote(path.name), official(name).sha256, path.name, folder, None, downloader)
                break
            except (requests.RequestException, ValueError) as error:
                problem, hopeless = _diagnose(error)
                if hopeless or attempt == ATTEMPTS:
                    wanted = ", ".join(p.name for p in paths.values() if p == path or not p.exists())
                    raise Error(
                        f"{path.name} can't be downloaded: {problem}. Get these files from {base_url} and put them in "
                        f"{folder}, or in any folder that you give to --source: {wanted}"
                    ) from None
                time.sleep(attempt / 2)
    return paths


def _diagnose(error: Exception) -> tuple[str, bool]:
    """What went wrong, and whether trying again is pointless."""
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"the server answered {status}", status < 500 and status != 429
    if isinstance(error, requests.exceptions.SSLError):
        if untrusted := re.search(r"certificate verify failed: (.*?)\.? \(_ssl", str(error)):
            way_out = "behind a proxy with its own certificate, set REQUESTS_CA_BUNDLE to that file"
            return f"the server's certificate is not trusted ({untrusted[1]}); {way_out}", True
        return "no secure connection to the server could be set up", False
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy that HTTPS_PROXY or HTTP_PROXY names doesn't let it through", False
    if isinstance(error, requests.Timeout):
        return "the server took too long to answer", False
    if isinstance(error, requests.ConnectionError) and hasattr(error.args[0], "reason"):  # never connected
        return "the server can't be reached", True
    if isinstance(error, requests.RequestException):
        return (
            ("the address is not valid", True) if isinstance(error, ValueError) else ("the transfer broke off", False)
        )
    return "what arrived fails its checksum, so it was cut short or is an error page", False
