"""Which nodes to trust. Nothing in a welcome counts unless the fleet key signed it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from .._errors import FormatError, TidelockError, TrustError, UnreachableError
from .._keys import PublicKey
from .._plan import Certificate, Plan, Relay, Welcome, open_welcome
from ._client import log
from ._topics import Topics

# How far a client's clock may be behind a certificate. One that said 1970 would make them all last for ever.
_MAX_CLOCK_LAG = timedelta(minutes=5)


@dataclass
class Instance:
    """The fleet's word that an attested TA runs the relay on one node. Its pauses are in seconds."""

    certificate: Certificate
    plan: Plan
    relay: Relay
    withdrawn: bool = False
    """Whether the node has taken its welcome back."""

    @property
    def node(self) -> str:
        return self.plan.node

    @property
    def quiet_after(self) -> float:
        return self.certificate.quiet_after.total_seconds()

    @property
    def heartbeat(self) -> float:
        """From a topic's last message to its first mark."""
        return self.quiet_after / 3

    @property
    def rest(self) -> float:
        """Between the marks of a topic that stays idle."""
        return 10 * self.quiet_after

    def lapse(self) -> str | None:
        """Say why the instance cannot be relied on now, if so."""
        now, issued, expires = datetime.now(UTC), self.certificate.issued, self.certificate.expires
        if now >= expires:
            return f"the certificate of node {self.node} expired at {expires:%FT%T%z}"
        if now < issued - _MAX_CLOCK_LAG:
            return (
                f"this machine's clock is wrong: the certificate of node {self.node} is from {issued:%FT%T%z}"
            )
        return f"node {self.node} no longer runs the relay" if self.withdrawn else None


class Attested:
    """Holds the newest certificate of each node, and never goes back to an older one."""

    def __init__(self, topics: Topics, fleet: PublicKey, broker: str) -> None:
        self.nodes: dict[str, Instance] = {}
        self._topics, self._fleet, self._broker = topics, fleet, broker
        self._rejected: str | None = None

    def learn(self, welcome: Welcome) -> Instance | None:
        """Return what is now known of the welcome's node, if that has the welcome's plan."""
        try:
            shown = self._check(welcome)
        except (TrustError, FormatError) as error:
            if not self._rejected:  # only the first, as anybody may write them
                log.warning("a welcome of relay %s does not count: %s", self._topics.relay, error)
            self._rejected = str(error)
            return None
        if known := self.nodes.get(shown.node):
            went_back = shown.plan.uid == known.plan.uid and shown.plan.revision < known.plan.revision
            if went_back or shown.certificate.issued < known.certificate.issued:
                return known if known.plan.digest == shown.plan.digest else None
        self.nodes[shown.node] = shown
        return shown

    def _check(self, welcome: Welcome) -> Instance:
        certificate, plan = open_welcome(self._fleet, welcome)
        if not plan.relay or plan.pipeline != self._topics.relay.replace("/", "/relay/"):
            raise TrustError(f"the broker gave the certificate of {plan.pipeline}")
        if self._topics.node not in (None, plan.node):
            raise TrustError(f"the broker gave the certificate of node {plan.node}")
        return Instance(certificate, plan, plan.relay)

    def valid(self) -> list[Instance]:
        return [instance for instance in self.nodes.values() if not instance.lapse()]

    def lapse_of(self, node: str) -> str | None:
        if instance := self.nodes.get(node):
            return instance.lapse()
        return f"no node {node[:64]!r} has shown a certificate"

    def why_none(self) -> TidelockError:
        """Say why no instance is valid."""
        lead = f"relay {self._topics.relay} is not attested at {self._broker}"
        if why := next(filter(None, map(Instance.lapse, self.nodes.values())), self._rejected):
            return TrustError(f"{lead}: {why}")
        return UnreachableError(
            f"{lead}: no node has announced it there; check its name, and that it is Ready"
        )
