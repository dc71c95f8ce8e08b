"""What can go wrong."""


class TidelockError(Exception):
    """The base of this package's errors."""


class ClosedError(TidelockError):
    """A reader or a subscriber was read after it was closed, which ends an iteration."""


class FormatError(TidelockError, ValueError):
    """A key or a document does not follow its format."""


class TrustError(TidelockError):
    """The fleet key does not vouch for what a node or the centre showed."""


class RefusedError(TidelockError):
    """The node, the centre or a broker will not serve this client, and waiting cannot mend that."""


class UnreachableError(TidelockError):
    """The node, the centre or a broker did not serve this client in time."""


class UnconfirmedError(TidelockError):
    """A relay's publisher has had to leave a node. What it had sent there and not flushed may be missing."""


class StateError(TidelockError):
    """A sender's or a subscriber's state is in use, or cannot be read or written."""


class RowError(TidelockError, ValueError):
    """A row does not fit its source. It is counted as rejected, and the sender goes on."""


class MissedVerdictsError(TidelockError):
    """The stream lacks some of a node's verdicts."""


class ResultError(TidelockError):
    """A result's rows cannot be had."""


class ResultOverflowError(ResultError):
    """A value did not fit in 64 bits."""


class ScriptError(ResultError):
    """A Lua step failed. If it did for several rows, this is for one of them."""

    def __init__(self, step: str, kind: str, line: int, message: str) -> None:
        super().__init__(step, kind, line, message)
        self.step = step
        self.kind = kind
        """error, instruction limit, memory limit, recursion limit, wrong result or syntax error."""
        self.line = line
        """From 1 in the step's code, or 0 if the script was at none."""
        self.message = message
        """The start of Lua's, which may hold anything that was in a row. A limit has none."""

    def __str__(self) -> str:
        line = f", line {self.line}" if self.line else ""
        message = f": {self.message}" if self.message else ""
        return f"Lua {self.kind} in {self.step}{line}{message}"
