"""Replaces a file so that it is always whole, and clears up after saves that were killed.

A save writes `.tinygrad_edu-RANDOM.tmp` and renames it. Meanwhile it holds an empty `.lock` file of the same name.
The operating system lets go of that file when the process dies, so a lock that nobody holds marks a leftover.
"""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_PREFIX = ".tinygrad_edu-"


def replace_file(path: Path, content: bytes) -> None:
    """Write beside `path`, and rename only once every byte is on the disk."""
    path = path.resolve()  # a link stays a link
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {path.parent}")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise OSError(f"cannot save {path}: it is a folder, a device or a read-only file")
    for lock in path.parent.glob(f"{_PREFIX}*.lock"):
        with suppress(OSError):  # its save is still running, or it belongs to another user
            _remove_leftover(lock)
    try:
        with _temporary_in(path.parent) as temporary:
            try:
                _write_and_rename(content, temporary, path)
            except FileNotFoundError:
                # Some network disks hide one machine's locks from another, which then takes this save for a
                # leftover. That can happen only once, because it removes the lock file too.
                _write_and_rename(content, temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _write_and_rename(content: bytes, temporary: Path, path: Path) -> None:
    with temporary.open("xb") as file:
        if path.exists():
            shutil.copymode(path, temporary)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(path)


@contextmanager
def _temporary_in(folder: Path) -> Iterator[Path]:
    """A new name for a temporary file, which other saves leave alone until the block ends."""
    lock = folder / f"{_PREFIX}{secrets.token_hex(8)}.lock"
    temporary = lock.with_suffix(".tmp")
    try:
        with lock.open("xb") as held:
            if sys.platform != "win32":  # on Windows it is enough to have the file open
                with suppress(OSError):  # a disk that has no locks can still be saved to
                    fcntl.flock(held, fcntl.LOCK_EX)
            yield temporary
    finally:
        for file in (temporary, lock):
            with suppress(OSError):  # it was renamed, or another save is removing it
                file.unlink()


def _remove_leftover(lock: Path) -> None:
    """Remove a lock file and its temporary file, or raise OSError if a save holds the lock."""
    if sys.platform == "win32":
        lock.unlink()  # Windows refuses to remove a file that is open
    else:
        with lock.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock.unlink()
    lock.with_suffix(".tmp").unlink()
