"""Helpers that several test modules and the fault campaign share."""

import contextlib
import hashlib
import http.server
import resource
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np

import fdsl_gen
from sketch_builder.catalogue import Official

ROOT = Path(__file__).parent.parent


def command(package, *arguments):
    return [sys.executable, "-m", package, *map(str, arguments)]


def run(package, *arguments, limits=None, **options):
    """Run a command as a user would. `limits` maps resource limits to values."""

    def limit():
        for kind, value in limits.items():
            resource.setrlimit(kind, (value, value))

    done = subprocess.run(
        command(package, *arguments), capture_output=True, text=True, preexec_fn=limit if limits else None, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def start(package, *arguments, **options):
    """Start a command that Ctrl-C can reach, even if the tests run as a background job that ignores it."""
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(
        command(package, *arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


def everything(data):
    return data.read(np.arange(len(data)))


def digests(folder):
    return [entry.digest for entry in fdsl_gen.load(folder).manifest.shards]


def with_h5py(folder, name="images", split="train"):
    """An array of a whole split, read with none of our code."""
    parts = []
    for path in sorted(Path(folder).glob(f"{split}-*.h5")):
        with h5py.File(path) as file:
            parts.append(file[name][:])
    return np.concatenate(parts)


def flip_byte(path, position, bits=0xFF):
    content = bytearray(path.read_bytes())
    content[position] ^= bits
    path.write_bytes(content)


def scribbles(count, seed=0):
    """Distinct drawings that span the simplified frame, as Google's do."""
    random = np.random.default_rng(seed)
    frame = [[0, 255], [0, 90]]
    return [
        [frame, *(random.integers(0, 256, (2, random.integers(1, 9))).tolist() for _ in range(random.integers(2, 5)))]
        for _ in range(count)
    ]


def binary(drawings, keys=None, recognized=None):
    records = []
    for i, drawing in enumerate(drawings):
        key, known = i + 1 if keys is None else keys[i], recognized is None or recognized[i]
        records.append(struct.pack("<Q2s?IH", key, b"NZ", known, 1488000000, len(drawing)))
        records += [struct.pack("<H", len(xs)) + bytes(xs) + bytes(ys) for xs, ys in drawing]
    return b"".join(records)


def quickdraw_folder(folder, names, count):
    folder.mkdir(exist_ok=True)
    for i, name in enumerate(names):
        (folder / f"{name}.bin").write_bytes(binary(scribbles(count, i), range(1 + i * 10**6, 1 + i * 10**6 + count)))
    return folder


def registered(name, content):
    return Official(name, len(content), hashlib.sha256(content).hexdigest())


@contextlib.contextmanager
def serving(files, faults=()):
    """A server on loopback. Its first answers suffer the `faults` in turn. Yields its address and its requests."""
    requests, faults = [], list(faults)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(name := unquote(self.path[1:]))
            fault = faults.pop(0) if faults else None
            body = b"<html>Try later</html>" if fault in ("page", 503) else files.get(name, b"")
            self.send_response(503 if fault == 503 else 200 if name in files else 404)
            if fault != "silent cut":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault in ("cut", "silent cut") else body)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
