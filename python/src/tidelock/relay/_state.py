"""A subscriber's state file."""

import os
from pathlib import Path

from .. import _statefile
from .._errors import StateError
from ._places import Places

_TITLE = b"tidelock relay-subscriber-python 1"


class State:
    """Has the file to itself until it is closed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        try:
            self._lock = _statefile.lock(self._path)
        except BlockingIOError:
            raise StateError(f"another subscriber is running with {self._path}; give each its own") from None
        except OSError as error:
            raise StateError(f"opening the subscriber's state: {error}") from error

    def load(self) -> Places | None:
        try:
            title, value = _statefile.split(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StateError(f"reading the subscriber's state: {error}") from error
        if title == _TITLE:
            return Places.decode(value)
        if title is None:
            fault = "it is damaged, or is no state file"
        elif title.startswith(b"tidelock relay-subscriber "):
            fault = "it is that of a Go subscriber or of tidelock relay sub, which this SDK cannot read"
        else:
            fault = f"it holds {title[:64]!r}, and this release reads {_TITLE!r}"
        raise StateError(
            f"reading {self._path}: {fault}; name another file, or remove it, to subscribe afresh, "
            "which gives up the messages that wait"
        )

    def save(self, places: Places) -> None:
        try:
            _statefile.write(self._path, _statefile.join(_TITLE, places.encode()))
        except OSError as error:
            raise StateError(f"saving the subscriber's state: {error}") from error

    def close(self) -> None:
        os.close(self._lock)
