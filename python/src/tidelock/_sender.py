"""The sender: rows in, sealed frames out."""

import math
import os
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from time import monotonic
from typing import Self

from ._cadence import LINGER, Cadence
from ._errors import RowError, StateError, TidelockError, UnreachableError
from ._frame import MAX_ROWS, Cell, Hello, Progress, Session, encode_rows, room
from ._grant import Terms
from ._history import History, Pause
from ._keys import PrivateKey, PublicKey
from ._link import Link
from ._plan import Certificate, Source
from ._rows import to_cells, to_micros
from ._wire import DAWN, MICROSECOND, check_pipeline, now


class Sender:
    """Seals rows for one pipeline on one node. Threads may share it.

    Leaving a `with` block calls close, or abort if it is left by an exception.
    """

    def __init__(
        self,
        endpoint: str,
        pipeline: str,
        *,
        key: PrivateKey,
        fleet: PublicKey,
        state_dir: str | os.PathLike[str] | None,
        source: str | None = None,
        node: str | None = None,
        live: bool = False,
        timeout: float | None = 60,
    ) -> None:
        """Wait until the node proves that an attested TA runs the pipeline and takes these rows.

        Args:
            endpoint: The node's, such as tcp://edge-1:7447.
            pipeline: NAMESPACE/NAME.
            key: That of a StreamClient which may send to the pipeline.
            fleet: The fleet's public key.
            state_dir: Where the sender remembers its earlier runs. With None, a run that follows
                a crash makes Partial every window up to the time of the restart.
            source: Needed only by a key that may send to several.
            node: If given, the only node to accept.
            live: Raise the watermark with the clock while no rows come, so that a quiet sensor's
                last window closes. A source with no time.from is always live.
            timeout: The seconds to wait here, or None for ever.
        """
        check_pipeline(pipeline)
        self._link = Link(endpoint, Terms(pipeline, node, source, fleet, key.public), timeout)
        try:
            self._history = History(state_dir, self._link.grant)
        except BaseException:
            self._link.wait()
            raise
        self._key, self._source = key, self._link.grant.sender.source
        self._live = self._link.live = live or not self._source.timed
        self._max_delay = self._source.max_delay // MICROSECOND
        self._max_ahead = self._source.max_ahead // MICROSECOND
        self._frame_bytes, self._row_bytes = room(self._source)
        self._session: Session | None = None
        self._hello: Hello | None = None
        self._causes: Counter[str] = Counter()
        self._closed, self._confirmed = threading.Event(), False

        # The lock guards the frame in hand, and all that sealing it changes.
        self._lock = threading.RLock()
        self._rows: list[tuple[int, list[Cell]]] = []
        self._bytes = self._rejected = self._stamp = 0
        self._watermark = self._history.pause.watermark if self._history.pause else DAWN
        self._latest = DAWN
        self._sealed = monotonic()
        self._cadence, self._alarm_set = Cadence(earned=self._sealed + LINGER), threading.Event()
        self._closing = False
        self._next_frame()
        threading.Thread(target=self._tick, name="tidelock-tick", daemon=True).start()

    @property
    def source(self) -> Source:
        """The rows that this sender takes."""
        return self._source

    @property
    def certificate(self) -> Certificate:
        """The instance's newest, which says what its TEE is worth."""
        return self._link.grant.certificate

    @property
    def rejected(self) -> dict[str, int]:
        """How many rows were rejected, by their cause."""
        return dict(self._causes)

    def send(self, row: Mapping[str, object] | Sequence[object], *, time: datetime | None = None) -> None:
        """Add a row. This blocks while the node is behind.

        Args:
            row: A value for each field, by its name or in the source's order. None is null.
            time: With a zone. It is ignored if the source has no time.from.

        Raises:
            RowError: The row is counted as rejected, and the sender goes on.
        """
        with self._lock:
            self._check_open()
            stamp = now()
            try:
                micros = to_micros(time, stamp + self._max_ahead) if self._source.timed else stamp
                cells = to_cells(self._source, row)
            except RowError as error:
                self._count(str(error), 1)
                raise
            # If a crash loses the row, the next run must be able to say which windows it could be in.
            if not self._session or micros >= self._history.exact:
                self._session = self._session or self._begin()
                self._history.cover(self._link.grant.plan, micros)
            size = self._row_bytes + sum([len(cell) for cell in cells if isinstance(cell, bytes)])
            if self._bytes + size > self._frame_bytes or len(self._rows) == MAX_ROWS:
                self._flush()
                self._cadence.restart(monotonic())
            self._bytes, self._stamp = self._bytes + size, stamp
            self._rows.append((micros, cells))
            closing = micros - self._max_delay >= self._closes_at
            if len(self._rows) == 1 or (closing and not self._closing):
                self._closing = closing
                self._set_alarm(self._cadence.due(monotonic(), closing=closing))

    def send_batch(
        self, batch: object, *, time: str | None = None, utc: bool = False
    ) -> dict[str, list[int]]:
        """Send rows that are held as columns. This blocks while the node is behind.

        Args:
            batch: A mapping of NumPy arrays, a structured array, or Arrow data: anything with
                __arrow_c_stream__. It needs a column for each field, and may have more.
            time: The name of the column of times. It is ignored if the source has no time.from.
            utc: Says that timestamps without a zone, as all of NumPy's are, are in UTC.

        Returns:
            The indexes of the rows that were rejected, by their cause. All others are sent.

        Raises:
            TypeError: A column is missing or of the wrong type. Nothing was sent.
        """
        from . import _columns  # noqa: PLC0415 - NumPy is optional

        rejected: dict[str, list[int]] = {}
        first = 0
        for piece in _columns.pieces(self._source, batch, time, utc):
            with self._lock:
                self._check_open()
                stamp = now()
                checked = _columns.check(self._source, piece, time, stamp)
                if self._rows:
                    self._flush()
                for cause, indexes in checked.rejected.items():
                    self._count(cause, len(indexes))
                    rejected.setdefault(cause, []).extend((indexes + first).tolist())
                for rows, latest in checked.frames():
                    self._seal(rows, latest, latest - self._max_delay, stamp)
            first += checked.size
        return rejected

    def reject(self) -> None:
        """Count a row that could not be read, so that verdicts report it."""
        with self._lock:
            self._check_open()
            self._count("it could not be read", 1)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until the node has every row so far in a checkpoint, which this asks for.

        Raises:
            UnreachableError: The timeout, in seconds, passed first. The sender goes on.
        """
        deadline = math.inf if timeout is None else monotonic() + timeout
        if not self._lock.acquire(timeout=-1 if timeout is None else max(0, timeout)):
            raise UnreachableError("gave up waiting for the node: it is behind")
        try:
            self._check_open()
            if self._rows or self._rejected:
                self._link.wait_for_room(deadline)
                self._flush()
            before = self._session.next if self._session else 0
        finally:
            self._lock.release()
        self._link.secure(before, deadline)

    def pause(self, timeout: float | None = None) -> None:
        """Flush, and stop without ending the input.

        The next Python sender with the same state_dir goes on from here, and no window is Partial for it.

        Raises:
            UnreachableError: The timeout, in seconds, passed first. The sender is then aborted.
        """
        if timeout is not None:
            self._link.give_up_after(timeout)
        try:
            with self._lock:
                self.flush()
                self._closed.set()
                if self._session and self._hello:
                    grant, first = self._link.grant, self._session.next
                    key, revision = str(grant.certificate.key), grant.plan.revision
                    self._history.set_pause(Pause(self._hello, key, revision, first, self._watermark))
        finally:
            self.abort()

    def close(self, timeout: float | None = None) -> None:
        """End the input, and wait until the node has all rows in a checkpoint.

        The end closes every window that this sender holds open.

        Raises:
            UnreachableError: The timeout, in seconds, passed first. The sender is then aborted.
        """
        if timeout is not None:
            self._link.give_up_after(timeout)
        try:
            with self._lock:
                if self._confirmed:
                    return
                self._check_open()
                self._closed.set()
                self._flush(end=True)
                self._link.wait()
                if self._link.error:
                    raise self._link.error
                self._confirmed = True
        finally:
            self.abort()

    def abort(self) -> None:
        """Stop at once, without ending the input. Rows that are in no checkpoint may be lost.

        The windows that this sender holds open wait for its next run, and are then Partial.
        """
        self._closed.set()
        self._link.stop()
        with self._lock:
            self._link.wait()
            with suppress(StateError):  # that costs no more than a crash would
                self._history.settle(overtaken=self._link.overtaken)
            self._history.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error or self._closed.is_set():
            self.abort()
        else:
            self.close()

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise TidelockError("the sender is closed")
        if self._link.error:
            raise self._link.error

    def _count(self, cause: str, rows: int) -> None:
        if not self._rows and not self._rejected:  # no result waits for the count, so it is in no hurry
            self._set_alarm(self._cadence.due(monotonic() + LINGER, closing=False))
        self._causes[cause] += rows
        self._rejected += rows

    def _begin(self) -> Session:
        """Start a new incarnation or go on with a paused one, on disk before the node can hear of it.

        That waits for the first row or frame, so that a run which fails before then leaves no trace.
        """
        grant, saved, pause = self._link.grant, self._history.saved, self._history.pause
        if pause:
            hello = pause.hello
            self._history.set_pause(None)
        else:
            hello = Hello(
                sender=grant.sender.name,
                schema=self._source.schema,
                incarnation=os.urandom(16),
                previous=saved.incarnation,
                started=max(now(), saved.started + 1),
                horizon=saved.horizon,
            )
            self._history.save(replace(saved, incarnation=hello.incarnation, started=hello.started))
        session = Session(hello, self._key, grant.certificate.key, pause.next if pause else 0)
        self._session, self._hello = session, hello
        self._link.start(session)
        return session

    def _flush(self, *, watermark: int = DAWN, end: bool = False) -> None:
        """Seal the frame in hand."""
        latest = max([time for time, _ in self._rows], default=DAWN)
        stamp = self._stamp if self._rows and not end else now()
        rows = encode_rows(self._source, self._rows)
        self._seal(rows, latest, max(watermark, latest - self._max_delay), stamp, end=end)

    def _seal(self, rows: bytes, latest: int, watermark: int, stamp: int, *, end: bool = False) -> None:
        """Make a frame. Whatever can fail or block comes first, and leaves the rows in hand."""
        session = self._session or self._begin()
        self._link.wait_for_room()
        plan, latest = self._link.grant.plan, max(self._latest, latest)
        if latest != DAWN:
            self._history.cover(plan, latest)
        watermark = max(self._watermark, watermark)
        progress = Progress(self._watermark, watermark, stamp, self._rejected, plan.revision, end)
        try:
            self._link.put(session.seal(progress, rows), last=end)
            self._rows, self._bytes, self._rejected = [], 0, 0
            self._watermark, self._latest, self._sealed = watermark, latest, monotonic()
            self._next_frame()
        except BaseException:  # an interrupt: going on could skip these rows, or send them twice
            self.abort()
            raise

    def _next_frame(self) -> None:
        """Start a frame, which is closing once its watermark has reached closes_at."""
        self._closes_at = self._link.grant.plan.panes.end(self._watermark)
        self._closing, self._due = False, math.inf

    def _set_alarm(self, due: float) -> None:
        self._due = due
        self._alarm_set.set()

    def _tick(self) -> None:
        """Send frames that are not full: those that are due, and signs of life."""
        while not self._closed.is_set() and not self._link.error:
            self._alarm_set.wait(min(self._due - monotonic(), LINGER / 2))
            self._alarm_set.clear()
            # What fails here fails a later send or close too.
            with self._lock, suppress(TidelockError):
                if self._closed.is_set():
                    return
                if self._rows or self._rejected:
                    self._ring()
                else:
                    self._show_life()

    def _ring(self) -> None:
        if monotonic() < self._due:
            return
        self._due = monotonic() + LINGER  # if it stays in hand
        if self._closing or not self._link.behind:  # a frame that would wait in line may as well fill
            self._flush_early()

    def _show_life(self) -> None:
        grant, idle = self._link.grant, monotonic() - self._sealed
        if idle < LINGER:
            return
        panes, clock = grant.plan.panes, now() - self._max_delay
        if self._live and panes.every and panes.floor(clock) > panes.floor(self._watermark):
            # Only between frames: within one, the TA works the watermark out from the rows.
            self._flush_early(watermark=clock)
        elif idle >= grant.heartbeat:
            self._flush_early()

    def _flush_early(self, *, watermark: int = DAWN) -> None:
        self._cadence.spend(monotonic())
        self._flush(watermark=watermark)
