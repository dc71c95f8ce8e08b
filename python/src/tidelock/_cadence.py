"""When a frame may leave before it is full. All times are in seconds."""

from dataclasses import dataclass

# The mean time between frames that are not full, and the least that a row waits for others.
LINGER, GATHER = 0.05, 0.001
# How many such frames a quiet stream can save up.
SAVED_FRAMES = 4


@dataclass
class Cadence:
    """A stream earns one such frame in each interval.

    So a slow one always has one to spend, a trickle gets one an interval, and one that fills its
    frames is left to.
    """

    interval: float = LINGER
    earned: float = 0.0
    """When the stream has, or had, just one frame to spend."""

    def due(self, now: float, *, closing: bool) -> float:
        """Return when to send what has come now. A frame that closes a window may borrow."""
        return max(now + GATHER, self.earned - self.interval if closing else self.earned)

    def spend(self, now: float) -> None:
        """Note a frame that was not full."""
        self.earned = max(self.earned, now - (SAVED_FRAMES - 1) * self.interval) + self.interval

    def restart(self, now: float) -> None:
        """Give the next frame a whole interval to fill."""
        self.earned = max(self.earned, now + self.interval)
