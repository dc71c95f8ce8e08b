"""State files: a line that names the format and its version, a checksum, and the value."""

import fcntl
import hashlib
import os
from pathlib import Path


def join(title: bytes, value: bytes) -> bytes:
    return title + b"\n" + hashlib.sha256(title + value).digest() + value


def split(content: bytes) -> tuple[bytes | None, bytes]:
    """Return the title and the value. A damaged file has neither."""
    title, _, rest = content.partition(b"\n")
    intact = hashlib.sha256(title + rest[32:]).digest() == rest[:32]
    return (title, rest[32:]) if intact else (None, b"")


def lock(path: Path) -> int:
    """Return a descriptor that keeps others off a file until it is closed, or raise BlockingIOError."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def write(path: Path, content: bytes) -> None:
    """Replace a file, so that a power cut leaves the old content or the new."""
    following = Path(f"{path}.next")
    with open(os.open(following, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file)
    following.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
