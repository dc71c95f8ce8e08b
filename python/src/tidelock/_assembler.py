"""Puts results together from a pipeline's logs and verdicts."""

import hashlib
import struct
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ._errors import (
    FormatError,
    MissedVerdictsError,
    ResultError,
    ResultOverflowError,
    ScriptError,
)
from ._keys import PrivateKey, PublicKey, hint, unwrap, verify
from ._names import log_subject
from ._result import Result, decode_verdict
from ._wire import Kind, nonce

# Bounds the sealed results of all nodes that wait for their verdicts.
MAX_HELD_BYTES = 1 << 30
_HINT_BYTES, _WRAPPED_BYTES, _MAX_READERS = 8, 97, 32
_BLANK, _DETAILED, _DETAIL_BYTES = 1, 2, 128
_UPSTREAM_FAILED = 0xFFFE
_FAULTS = {
    1: "error",
    2: "instruction limit",
    3: "memory limit",
    4: "recursion limit",
    5: "wrong result",
    6: "syntax error",
}


@dataclass(frozen=True, slots=True)
class Part:
    """One sealed piece of a result."""

    lane: bytes
    number: int
    index: int
    document: bytes
    clear_bytes: int

    @classmethod
    def decode(cls, document: bytes) -> "Part":
        with Kind.PART.decoding(document) as body:
            lane, number, index = body.take(16), body.unsigned(8), body.unsigned(4)
            if (readers := body.unsigned(2)) > _MAX_READERS:
                raise ValueError("too many readers")
            body.take(readers * (_HINT_BYTES + _WRAPPED_BYTES))
            return cls(lane, number, index, document, len(document) - body.left)

    @property
    def cost(self) -> int:
        return len(self.document) + 256

    def result_key(self, reader: PrivateKey) -> AESGCM:
        """Unwrap, from part 0, the key of all results of that lane start."""
        for at in range(34, self.clear_bytes, _HINT_BYTES + _WRAPPED_BYTES):
            if self.document.startswith(hint(reader.public), at):
                wrapped = self.document[at + _HINT_BYTES :][:_WRAPPED_BYTES]
                return AESGCM(unwrap(reader, b"tidelock/1 result" + self.lane, wrapped))
        raise ResultError("the result does not open with this key: the plan did not list it")

    def open(self, key: AESGCM) -> tuple[bytes, tuple[int, bytes] | None]:
        """Return the rows, and the index of the step that failed with any detail of its script."""
        clear, sealed = self.document[: self.clear_bytes], self.document[self.clear_bytes :]
        plain = key.decrypt(nonce(self.number, self.index), sealed, clear)
        failure, flags = struct.unpack_from("<II", plain)
        start = 8 + (_DETAIL_BYTES if flags & _DETAILED else 0)
        rows = b"" if flags & _BLANK else plain[start:]
        return rows, (failure - 1, plain[8:start]) if failure else None


@dataclass(frozen=True)
class _Binding:
    """What binds a verdict to the bytes of a result."""

    lane: bytes
    number: int
    parts: int
    digest: bytes
    steps: list[str]


@dataclass
class _Node:
    parts: deque[Part] = field(default_factory=deque)
    held_bytes: int = 0
    last_verdict: int = 0
    cause: tuple[int, int] = (0, 0)
    """Where in the log that verdict fell due, or zeros if it did not say."""
    key: tuple[bytes, AESGCM] | None = None
    """A lane, and the key of its results."""


class Assembler:
    def __init__(self, fleet: PublicKey, key: PrivateKey) -> None:
        self._fleet, self._key = fleet, key
        # By log subject, so that one node cannot stand in for another's results.
        self._nodes: defaultdict[str, _Node] = defaultdict(_Node)
        self._held_bytes = 0

    def hold(self, subject: str, bundle: bytes) -> None:
        """Keep the result parts of a bundle. What is malformed is the verifier's to report."""
        node = self._nodes[subject]
        for document in _documents(bundle):
            if document.startswith(Kind.PART.value):
                with suppress(FormatError):
                    node.parts.append(Part.decode(document))
                    self._account(node, node.parts[-1].cost)
        # The node that holds the most gives way, so a flood harms only its own results.
        while self._held_bytes > MAX_HELD_BYTES:
            node = max(self._nodes.values(), key=lambda other: other.held_bytes)
            self._account(node, -node.parts.popleft().cost)

    def open(self, document: bytes) -> Result | None:
        """Check a verdict, and open the result that it binds.

        One that is repeated, or is only for other pipelines, gives None.
        """
        with Kind.VERDICT.decoding(verify(self._fleet, Kind.VERDICT, document)) as body:
            said = body.json()
            result, binding = decode_verdict(said), None
            due = said.get("cause", {"sequence": 0, "index": 0})
            cause = int(due["sequence"]), int(due["index"])
            if bound := said.get("result"):
                lane, digest = bytes.fromhex(bound["lane"]), bytes.fromhex(bound["digest"])
                steps = bound.get("steps", [])
                binding = _Binding(lane, bound["number"], bound["parts"], digest, steps)
        node = self._nodes[log_subject(result.uid, result.node)]
        # Numbers start again if an instance comes back after retention has removed all of its log.
        anew = node.cause[0] > 0 and cause > node.cause
        if result.number <= node.last_verdict and not anew:
            return None
        if node.last_verdict and result.number > node.last_verdict + 1:
            raise MissedVerdictsError(
                f"verdicts {node.last_verdict + 1} to {result.number - 1} "
                f"of node {result.node} are missing from the stream"
            )
        node.last_verdict, node.cause = result.number, cause
        if said.get("passed"):
            return None
        try:
            return self._fill(node, result, binding) if binding else result
        except ResultError as error:
            return replace(result, error=error.with_traceback(None))
        except InvalidTag:
            return replace(result, error=ResultError("the result does not open with this key"))

    def _account(self, node: _Node, size: int) -> None:
        node.held_bytes += size
        self._held_bytes += size

    def _fill(self, node: _Node, result: Result, binding: _Binding) -> Result:
        parts = self._claim(node, binding)
        if len(parts) < binding.parts:
            raise ResultError(
                "some of the result came before this reader started, or did not fit in its memory"
            )
        digests = (hashlib.sha256(parts[i].document).digest() for i in range(binding.parts))
        if not parts or hashlib.sha256(b"".join(digests)).digest() != binding.digest:
            raise ResultError("the result's bytes are not the ones that the TA made")
        if not node.key or node.key[0] != binding.lane:
            node.key = binding.lane, parts[0].result_key(self._key)
        # Every part is opened before any row is handed over, since the last may fail the window.
        opened = [parts.pop(i).open(node.key[1]) for i in range(binding.parts)]
        rows = tuple(rows for rows, _ in opened)
        failure = min((failure for _, failure in opened if failure), default=None)
        if failure is None:
            return replace(result, _parts=rows)
        failed, detail = failure
        step = binding.steps[failed] if failed < len(binding.steps) else f"steps[{failed}]"
        error: ResultError = ResultOverflowError(f"a value overflowed in {step}")
        if detail:
            error = _script_error(step, detail)
        elif failed == _UPSTREAM_FAILED:
            error = ResultError("a result of the pipeline upstream has failed; its readers are told why")
        return replace(result, error=error, _parts=() if result.window else rows)

    def _claim(self, node: _Node, binding: _Binding) -> dict[int, Part]:
        """Take a result's parts: for each index the first that came, as the verifier does.

        A lane's results are judged in order, so its earlier ones will now never be.
        """
        found: dict[int, Part] = {}
        others = []
        while node.parts and len(found) < binding.parts:
            part = node.parts.popleft()
            if part.lane != binding.lane or part.number > binding.number:
                others.append(part)
                continue
            if part.number == binding.number and part.index < binding.parts:
                found.setdefault(part.index, part)
            self._account(node, -part.cost)
        node.parts.extendleft(reversed(others))
        return found


def _script_error(step: str, detail: bytes) -> ScriptError:
    line, kind, size = struct.unpack_from("<8xHBB", detail)
    message = detail[12 : 12 + size].decode(errors="replace")
    return ScriptError(step, _FAULTS.get(kind, f"fault {kind}"), line, message)


def _documents(bundle: bytes) -> list[bytes]:
    documents = []
    with suppress(FormatError), Kind.BUNDLE.decoding(bundle) as body:
        while body.left:
            documents.append(body.blob())
        if all(len(document) >= 4 and document.startswith(b"TL") for document in documents):
            return documents
    return []
