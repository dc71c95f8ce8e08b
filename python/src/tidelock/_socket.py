"""One ZeroMQ connection to a node, and the control messages on it. None of them is trusted."""

from base64 import b64decode
from dataclasses import dataclass

import zmq

from ._errors import FormatError, RefusedError
from ._grant import TryAgainError
from ._plan import Welcome
from ._wire import Kind

_MAX_MESSAGE_BYTES = 512 << 10


@dataclass(frozen=True)
class Ack:
    next: int
    durable: int


def decode_control(message: bytes) -> Welcome | Ack | None:
    """Return None for what this release does not know. A refusal is raised."""
    try:
        with Kind.CONTROL.decoding(message) as body:
            match body.json():
                case {"refusal": {"message": str(text)} as refusal}:
                    error = RefusedError if refusal.get("final") else TryAgainError
                    raise error(f"the node says {text[:1024]!r}")
                case {"welcome": {"certificate": str(certificate), "plan": str(plan)}}:
                    return Welcome(b64decode(certificate), b64decode(plan))
                case {"ack": {"next": int(due), "durable": int(durable)}}:
                    return Ack(due, durable)
    except FormatError as error:
        raise TryAgainError(str(error)) from error
    return None


class Socket:
    def __init__(self, endpoint: str) -> None:
        dealer: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._dealer = dealer
        dealer.setsockopt(zmq.LINGER, 0)
        dealer.setsockopt(zmq.MAXMSGSIZE, _MAX_MESSAGE_BYTES)
        dealer.setsockopt(zmq.RCVHWM, 64)
        dealer.setsockopt(zmq.IPV6, "[" in endpoint)
        try:
            dealer.connect(endpoint)
        except zmq.ZMQError as error:
            dealer.close()
            raise ValueError(f"{endpoint!r} is not an endpoint like tcp://edge-1:7447") from error

    def close(self) -> None:
        self._dealer.close()

    def send(self, message: bytes) -> None:
        """Queue a message. The credit keeps the queue far below its limit."""
        try:
            self._dealer.send(message, zmq.DONTWAIT)
        except zmq.ZMQError as error:
            raise TryAgainError(f"sending to the node: {error}") from error

    def tell(self, **control: object) -> None:
        self.send(Kind.CONTROL.encode(control))

    def receive(self, seconds: float) -> Welcome | Ack | None:
        if not self._dealer.poll(int(seconds * 1000)):
            return None
        return decode_control(self._dealer.recv())
