"""Files that appear whole or not at all."""

import errno
import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fdsl_gen.progress import say

TEMPORARY = re.compile(r".+\.[0-9a-f]{16}\.tmp")
_NOT_OFFERED = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)  # how some network file systems refuse to sync


@contextmanager
def staged(path: Path, check: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """A unique name to write under. On success the file is synced, `check` may object, and it becomes `path`."""
    temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
    try:
        yield temporary
        sync(temporary)
        check()
        temporary.replace(path)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if hasattr(os, "posix_fadvise"):  # a build would push everything else out of the page cache
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        if error.errno not in _NOT_OFFERED:
            raise
    finally:
        os.close(descriptor)


def remove_temporaries(folder: Path) -> None:
    for path in folder.iterdir():
        if TEMPORARY.fullmatch(path.name):
            path.unlink(missing_ok=True)


def set_aside(path: Path) -> None:
    """Rename a file that is about to be replaced: `name.json` becomes the first free `name-N.json`."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    path.rename(free := next(other for other in numbered if not other.exists()))
    say(f"the earlier {path.name} is now {free}")
