"""Whether to trust a node with rows. Nothing that it shows counts unless the fleet key signed it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ._errors import RefusedError, TrustError
from ._keys import PublicKey
from ._plan import Certificate, ListedSender, Plan, Welcome, open_welcome


class TryAgainError(Exception):
    """Another connection, or another revision, may mend this."""


@dataclass(frozen=True)
class Grant:
    """The fleet's word that an attested TA takes this sender's frames."""

    certificate: Certificate
    plan: Plan
    sender: ListedSender

    @property
    def valid(self) -> bool:
        return datetime.now(UTC) < self.certificate.expires

    @property
    def heartbeat(self) -> float:
        """How many seconds apart to speak, so as not to seem quiet."""
        return self.certificate.quiet_after.total_seconds() / 3

    def check_follows(self, earlier: "Grant") -> None:
        """Check that frames which were sealed under an earlier grant can go on under this one."""
        plan, before = self.plan, earlier.plan
        if (plan.uid, plan.node) != (before.uid, before.node):
            change = "the pipeline was made anew, or another node answered"
        elif self.certificate.key != earlier.certificate.key:
            change = "the node has a new device key, or the pipeline has gained or lost its Lua steps"
        elif plan.revision < before.revision:
            raise TryAgainError(f"the node went back from revision {before.revision} to {plan.revision}")
        elif self.sender != earlier.sender:
            change = f"revision {plan.revision} changed the source"
        else:
            return
        raise RefusedError(f"{change}; start the sender again")


@dataclass(frozen=True)
class Terms:
    """What a sender asks of a node."""

    pipeline: str
    node: str | None
    source: str | None
    fleet: PublicKey
    key: PublicKey

    def check(self, signed_certificate: bytes, signed_plan: bytes) -> Grant:
        certificate, plan = open_welcome(self.fleet, Welcome(signed_certificate, signed_plan))
        if plan.pipeline != self.pipeline:
            raise TrustError(f"the node answered for pipeline {plan.pipeline!r}")
        if self.node not in (None, plan.node):
            raise TrustError(f"node {plan.node!r} answered, not {self.node!r}")
        grant = Grant(certificate, plan, self._find_sender(plan))
        if not grant.valid:
            raise TryAgainError(f"the instance's certificate expired at {certificate.expires}")
        return grant

    def _find_sender(self, plan: Plan) -> ListedSender:
        names = [source.name for source in plan.sources]
        if self.source not in (None, *names):
            raise TryAgainError(
                f"pipeline {self.pipeline} has no source {self.source!r}; it has {', '.join(names)}"
            )
        found = [s for s in plan.senders if s.key == self.key and self.source in (None, s.source.name)]
        granted = sorted({sender.source.name for sender in found})
        if not found:
            target = f"{self.pipeline}/{self.source}" if self.source else self.pipeline
            raise TryAgainError(f"no StreamClient with this key may send to {target} on node {plan.node}")
        if len(granted) > 1:
            raise RefusedError(f"this key needs a source to be named: it may send to {', '.join(granted)}")
        if len(found) > 1:
            raise RefusedError(
                f"this key is listed more than once for the source {granted[0]}: "
                "give each StreamClient its own key"
            )
        return found[0]
