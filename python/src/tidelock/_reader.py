"""The reader: sealed results and signed verdicts in, rows out."""

import asyncio
import os
import ssl
import threading
from concurrent.futures import CancelledError, Future
from datetime import datetime
from typing import Self

from ._assembler import Assembler
from ._bus import Access
from ._errors import ClosedError, TrustError
from ._feed import Feed
from ._keys import PrivateKey, PublicKey
from ._result import Result
from ._wire import check_pipeline


class Reader:
    """Iterates over a pipeline's results from all of its nodes, each node's in order.

    Rows come only once a verdict that the fleet key signed binds their very bytes. Whether its
    state is good enough is for the caller to say. One thread may read, and any may close.
    """

    def __init__(
        self,
        url: str,
        pipeline: str,
        *,
        key: PrivateKey,
        fleet: PublicKey,
        since: datetime | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        """Log in, and find the pipeline. From then on, the reader waits out any outage.

        Args:
            url: The centre's NATS server, such as tls://centre:4222.
            pipeline: NAMESPACE/NAME.
            key: That of a StreamClient which may read the pipeline.
            fleet: The fleet's public key.
            since: Skips what reached the centre before this time, which must have a zone.
            ca_file: Roots for a certificate that the fleet key did not sign. By default they
                are the system's.
        """
        check_pipeline(pipeline)
        if since and since.utcoffset() is None:
            raise ValueError("since has no zone; give it one, as datetime.now(UTC) does")
        if not url.startswith(("tls://", "nats://")):
            raise ValueError("the URL of NATS must start with tls:// or nats://")
        self._pipeline, self._assembler = pipeline, Assembler(fleet, key)
        roots = None if ca_file is None else ssl.create_default_context(cafile=ca_file)
        self._feed = Feed(Access(url, key, fleet, roots), pipeline, since)
        self._lock, self._closed = threading.Lock(), False
        # nats-py is for asyncio. On a thread of its own, it answers pings while the caller is busy.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="tidelock-reader", daemon=True)
        self._thread.start()
        self._coming: Future[Result] | None = None
        try:
            asyncio.run_coroutine_threadsafe(self._feed.begin(), self._loop).result()
        except BaseException:
            self.close()
            raise

    def read(self, timeout: float | None = None) -> Result:
        """Wait for the next result. After any error but a timeout, each call raises it again.

        Raises:
            TimeoutError: None came within the timeout, in seconds. Nothing is lost.
            MissedVerdictsError: The stream lacks some of a node's verdicts.
            TrustError: The fleet key did not sign a verdict, or not for this pipeline.
            RefusedError: The key may no longer read the pipeline.
        """
        with self._lock:
            if self._closed:
                raise ClosedError("the reader is closed")
            coming = self._coming or asyncio.run_coroutine_threadsafe(self._next(), self._loop)
            self._coming = coming
        try:
            result = coming.result(timeout)
        except CancelledError:
            raise ClosedError("the reader is closed") from None
        self._coming = None
        return result

    def close(self) -> None:
        """Disconnect, which ends an iteration."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Result:
        try:
            return self.read()
        except ClosedError:
            raise StopIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()
            if self._coming:
                self._coming.cancel()
            runner.run(self._feed.close())

    async def _next(self) -> Result:
        while True:
            message = await self._feed.next()
            if message.subject.endswith(".log"):
                self._assembler.hold(message.subject, message.data)
            elif result := self._assembler.open(message.data):
                if (result.uid, result.pipeline) != (self._feed.uid, self._pipeline):
                    raise TrustError(
                        f"a verdict for pipeline {result.pipeline!r} is among those of {self._pipeline!r}"
                    )
                return result
