"""Topics and filters: those that a relay carries, and those that it has at its broker."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._keys import PublicKey

MAX_TOPIC_BYTES, MAX_FILTER_BYTES, MAX_LEVELS, MAX_FILTERS = 512, 256, 64, 64

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
# All that MQTT lets a broker hang up on: control characters, surrogates and noncharacters.
_PLANE_ENDS = "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_UNFIT = re.compile(f"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_PLANE_ENDS}]")


def check_topic(topic: str) -> None:
    if "+" in topic or "#" in topic:
        raise ValueError(f"the topic {topic[:64]!r} cannot hold + or #, which are for subscribing")
    _check_levels("topic", topic, MAX_TOPIC_BYTES)


def check_filters(filters: Sequence[str]) -> None:
    if not 1 <= len(filters) <= MAX_FILTERS:
        raise ValueError(f"a subscriber needs 1 to {MAX_FILTERS} filters")
    for text in filters:
        if re.search(r"[^/][+#]|\+[^/]|#.", text):
            raise ValueError(
                f"the filter {text[:64]!r} must have + only as a whole level, and # only as the last"
            )
        _check_levels("filter", text, MAX_FILTER_BYTES)


def _check_levels(what: str, text: str, most: int) -> None:
    if _UNFIT.search(text):
        fault = "must be UTF-8 with no control character"
    elif not 1 <= len(text.encode()) <= most:
        fault = f"must have 1 to {most} bytes"
    elif text[0] == "$":
        fault = "cannot start with $, as such topics are the broker's own"
    elif text.count("/") >= MAX_LEVELS:
        fault = f"can have at most {MAX_LEVELS} levels"
    else:
        return
    raise ValueError(f"the {what} {text[:64]!r} {fault}")


def check_qos(qos: int) -> None:
    if not isinstance(qos, int) or qos not in (0, 1):
        raise ValueError(f"a relay has QoS 0 and 1, and not {qos!r}")


def covers(wide: str, narrow: str) -> bool:
    """Say whether a filter matches a topic, or all that another filter does. a/# also covers a."""
    wanted, levels = wide.split("/"), narrow.split("/")
    for i, want in enumerate(wanted):
        if want == "#":
            return True
        if i == len(levels) or levels[i] == "#" or want not in ("+", levels[i]):
            return False
    return len(wanted) == len(levels)


def widest(filters: Sequence[str]) -> list[str]:
    """Leave out each filter that another covers, as a broker may send a copy for each."""
    return sorted(
        {one for one in filters if not any(other != one and covers(other, one) for other in filters)}
    )


@dataclass(frozen=True)
class Topics:
    """Those of one client. Without a node, the ones that it reads are filters for all instances."""

    relay: str
    node: str | None
    key: PublicKey

    def __post_init__(self) -> None:
        namespace, _, name = self.relay.partition("/")
        if not _NAME.fullmatch(namespace) or not _NAME.fullmatch(name):
            raise ValueError(f"the relay {self.relay!r} must be given as NAMESPACE/NAME")
        if self.node is not None and not _NAME.fullmatch(self.node):
            raise ValueError(f"{self.node!r} is not a node's name")

    @property
    def client(self) -> str:
        return self.key.fingerprint.removeprefix("sha256:")[:32]

    @property
    def welcome(self) -> str:
        return f"tidelock/{self.relay}/{self.node or '+'}/welcome"

    @property
    def answers(self) -> str:
        return f"tidelock/{self.relay}/{self.node or '+'}/answers/{self.client}"

    def out(self, topic: str) -> str:
        return f"tidelock/{self.relay}/{self.node or '+'}/out/{self.client}/{topic}"

    def into(self, node: str) -> str:
        return f"tidelock/{self.relay}/{node}/in/{self.client}"


def split(topic: str) -> tuple[str, str, str]:
    """Return the node in one of a relay's topics, what follows it, and what follows the client's ID."""
    levels = topic.split("/", 6) + [""] * 6
    return levels[3], levels[4], levels[6]
