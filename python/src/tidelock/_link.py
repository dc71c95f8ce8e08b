"""Carries sealed frames to a node, and keeps each until the node has it in a checkpoint."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from itertools import islice
from time import monotonic

from ._errors import StateError, UnreachableError
from ._frame import Session
from ._grant import Grant, Terms, TryAgainError
from ._plan import Welcome
from ._socket import Ack, Socket

# Frames that are not yet durable may take this much. Past half, the link asks for a checkpoint.
BUFFER_BYTES = 128 << 20
# Each frame is charged this too, so that tiny ones are bounded as well.
_FRAME_OVERHEAD = 1 << 10
_FRAME_CREDIT, _QUEUED_FRAMES = 32, 4
# All in seconds. No wait is longer than a slice, so that a stop is soon noticed.
_KNOCK_PATIENCE, _ACK_PATIENCE, _MIN_PAUSE, _MAX_PAUSE, _SLICE = 2, 10, 0.01, 2, 0.1

_log = logging.getLogger("tidelock")


def _cost(frame: bytes) -> int:
    return len(frame) + _FRAME_OVERHEAD


class Link:
    """A sender's way to one instance. Once started, its own thread alone touches the socket."""

    grant: Grant
    """The newest that the node has shown."""

    def __init__(self, endpoint: str, terms: Terms, timeout: float | None) -> None:
        """Knock until the node admits this sender."""
        self.error: Exception | None = None
        self.live = False
        """Whether to tell the node that the sender's watermark follows its clock."""
        self.overtaken = False
        """Whether the node has had frames of the incarnation that this sender does not know of."""
        self._endpoint, self._terms = endpoint, terms
        self._socket: Socket | None = None
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._reason = f"no answer from {endpoint}"

        # The queue, and whether its last frame is in it, are shared with the sender.
        self._changed = threading.Condition()
        self._queue: deque[bytes] = deque()
        self._ended = False
        self._wanted = 0  # someone waits for a checkpoint of the frames before this one

        # The buffer holds the frames from durable on. The node has ingested those before acked,
        # this connection has carried those before sent, and a checkpoint was asked up to syncing.
        self._buffer: deque[bytes] = deque()
        self._durable = self._acked = self._sent = self._syncing = 0
        self._buffered_bytes = self._sent_bytes = 0
        self._joined = False

        self._deadline = math.inf if timeout is None else monotonic() + timeout
        try:
            self._retry(lambda _: None)
        except BaseException:
            self._hang_up()
            raise
        self._deadline = math.inf

    def start(self, session: Session) -> None:
        self._durable = self._acked = self._sent = self._syncing = session.next
        self._thread = threading.Thread(None, self._run, "tidelock-link", [session], daemon=True)
        self._thread.start()

    @property
    def behind(self) -> bool:
        """Whether a frame is still waiting to be taken."""
        return bool(self._queue)

    def wait_for_room(self, deadline: float = math.inf) -> None:
        """Wait until a frame may be sealed."""
        # An expired certificate may hide a revision that removed a reader.
        self._wait_until(lambda: len(self._queue) < _QUEUED_FRAMES and self.grant.valid, deadline)

    def secure(self, before: int, deadline: float) -> None:
        """Ask for a checkpoint, and wait until it covers the frames before this one."""
        with self._changed:
            self._wanted = max(self._wanted, before)
            self._changed.notify_all()
        self._wait_until(lambda: self._durable >= before, deadline)

    def _wait_until(self, holds: Callable[[], bool], deadline: float) -> None:
        with self._changed:
            while not self.error and not holds():
                self._check_patience(deadline)
                self._changed.wait(_SLICE)
        if self.error:
            raise self.error

    def put(self, frame: bytes, *, last: bool) -> None:
        with self._changed:
            self._queue.append(frame)
            self._ended = last
            self._changed.notify_all()

    def give_up_after(self, seconds: float) -> None:
        self._deadline = monotonic() + seconds

    def stop(self) -> None:
        self._stopping.set()

    def wait(self) -> None:
        """Wait until every frame is durable, or the link has failed or was stopped."""
        if self._thread:
            self._thread.join()
        else:
            self._hang_up()

    def _run(self, session: Session) -> None:
        try:
            self._retry(lambda socket: self._stream(socket, session))
        except Exception as error:  # noqa: BLE001 - the sender raises it
            self.error = error
        finally:
            self._hang_up()

    def _check_patience(self, deadline: float = math.inf) -> None:
        if self._stopping.is_set():
            raise UnreachableError("the sender was aborted")
        if monotonic() > min(deadline, self._deadline):
            raise UnreachableError(f"gave up waiting for the node: {self._reason}")

    def _hang_up(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            socket.close()

    def _retry(self, work: Callable[[Socket], None]) -> None:
        """Give each attempt a socket of its own, so that no answer to an earlier one reaches it."""
        pause: float = _MIN_PAUSE
        while True:
            acked = self._acked
            try:
                return work(self._socket or self._knock())
            except TryAgainError as reason:
                if str(reason) != self._reason or pause == _MIN_PAUSE:
                    _log.warning("waiting for the node: %s", reason)
                self._reason = str(reason)
            self._hang_up()
            if self._acked > acked:
                pause = _MIN_PAUSE
            self._stopping.wait(min(pause, self._deadline - monotonic()))
            self._check_patience()
            pause = min(2 * pause, _MAX_PAUSE)

    def _answer(self, socket: Socket, patience: float) -> Welcome | Ack:
        deadline = monotonic() + patience
        while monotonic() < deadline:
            if answer := socket.receive(_SLICE):
                return answer
            self._check_patience()
        raise TryAgainError(f"no answer from {self._endpoint}")

    def _knock(self) -> Socket:
        self._socket = socket = Socket(self._endpoint)
        socket.tell(knock={"pipeline": self._terms.pipeline})
        answer = self._answer(socket, _KNOCK_PATIENCE)
        if not isinstance(answer, Welcome):
            raise TryAgainError("the node answered a knock with something else")
        self._welcome(answer)
        return socket

    def _welcome(self, welcome: Welcome) -> None:
        grant = self._terms.check(welcome.certificate, welcome.plan)
        grant.check_follows(getattr(self, "grant", grant))
        self.grant = grant

    @property
    def _end(self) -> int:
        return self._durable + len(self._buffer)

    def _join(self, socket: Socket, session: Session) -> None:
        join = session.join(self.grant.plan.uid, self.grant.plan.node, self._durable)
        socket.tell(join={**join, "live": True} if self.live else join)
        ack = self._answer(socket, _ACK_PATIENCE)
        if not isinstance(ack, Ack):
            raise TryAgainError("the node answered a join with something else")
        if not self._joined and ack.next > self._durable:
            self.overtaken = True
            raise StateError(
                f"the node is at frame {ack.next}, and this sender paused at {self._durable}: "
                "was its state restored from a backup? The next run starts afresh"
            )
        self._joined = True
        # A node that restarted needs again what it had ingested since its checkpoint.
        self._sent, self._syncing = max(self._durable, min(ack.next, self._end)), self._durable
        self._sent_bytes = sum(map(_cost, islice(self._buffer, self._sent - self._durable)))
        self._acknowledge(ack)

    def _acknowledge(self, ack: Ack) -> None:
        if not self._durable <= ack.next <= self._sent or ack.durable > ack.next:
            raise TryAgainError(
                f"the node says that frame {ack.next} is due, "
                f"and it must be from {self._durable} to {self._sent}"
            )
        self._acked = ack.next
        while self._durable < ack.durable:
            freed = _cost(self._buffer.popleft())
            self._buffered_bytes -= freed
            self._sent_bytes -= freed
            self._durable += 1
        with self._changed:
            self._changed.notify_all()

    def _stream(self, socket: Socket, session: Session) -> None:
        self._join(socket, session)
        self._reason = "it has not confirmed all rows"
        heard = knocked = monotonic()
        # _ended is read first: it is set only once the last frame is in the queue.
        while not (ending := self._ended and not self._queue) or self._buffer:
            self._check_patience()
            self._transmit(socket, ending=ending)
            if self._acked == self._sent and self._syncing <= self._durable:
                heard = monotonic()  # the node owes nothing
            if monotonic() - knocked > self.grant.heartbeat:  # for a renewed certificate
                knocked = monotonic()
                socket.tell(knock={"pipeline": self._terms.pipeline})
            busy = ending or self._buffered_bytes >= BUFFER_BYTES or self._sent < self._end
            busy = busy or (self._syncing > self._durable and not self._queue)
            if not busy:
                self._take()
            answer = socket.receive(_SLICE if busy else 0)
            if isinstance(answer, Ack):
                heard = monotonic()
                self._acknowledge(answer)
            elif isinstance(answer, Welcome):
                self._welcome(answer)
            elif monotonic() - heard > _ACK_PATIENCE:
                raise TryAgainError(f"the node has acknowledged nothing for {_ACK_PATIENCE} s")

    def _take(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._wanted > self._durable, _SLICE)
            if self._queue:
                self._buffer.append(self._queue.popleft())
                self._buffered_bytes += _cost(self._buffer[-1])
                self._changed.notify_all()

    def _transmit(self, socket: Socket, *, ending: bool) -> None:
        """Send what the credit allows, and ask for a checkpoint when one is needed."""
        while self._sent < min(self._end, self._acked + _FRAME_CREDIT):
            frame = self._buffer[self._sent - self._durable]
            socket.send(frame)
            self._sent += 1
            self._sent_bytes += _cost(frame)
        needed = self._sent_bytes >= BUFFER_BYTES // 2 or (ending and self._sent == self._end)
        needed = needed or self._durable < self._wanted <= self._sent
        if needed and self._syncing <= self._durable < self._sent:
            self._syncing = self._sent
            socket.tell(sync=True)
