"""What a publisher's next flush must tell of."""

import threading

from .._errors import RefusedError, UnconfirmedError


class Failures:
    """Keeps the first of each kind. It has its own lock, as the broker's refusals come on another thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._refusal, self._refusals, self._doubt = "", 0, ""
        self.by_broker = False  # whether one of the refusals is the broker's

    def refuse(self, why: str, *, by_broker: bool = False) -> None:
        with self._lock:
            self.by_broker |= by_broker
            self._refusal, self._refusals = self._refusal or why, self._refusals + 1

    def doubt(self, node: str, messages: int) -> None:
        why = f"node {node} no longer runs the relay, and any of the last {messages} messages to it"
        with self._lock:
            self._doubt = self._doubt or f"{why} may be missing"

    def raise_any(self) -> None:
        """Tell of all since the last call."""
        with self._lock:
            refusal, refusals, doubt = self._refusal, self._refusals, self._doubt
            self._refusal, self._refusals, self._doubt, self.by_broker = "", 0, "", False
        if refusals > 1:
            refusal += f"; and so were {refusals - 1} more"
        if doubt:
            raise UnconfirmedError(f"{doubt}; also, {refusal}" if refusal else doubt)
        if refusal:
            raise RefusedError(refusal)
