"""Single measurements, the comparison of their checksums, and their medians."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

TIDELOCK, UNPROTECTED, DUCKDB, FLINK, LIMIT = "tidelock", "unprotected", "duckdb", "flink", "limit"
WORKLOADS = ("winsum", "filter", "sumbykey", "distinct", "topk", "join")
TUNED = "duckdb-tuned"
CLIMATE = "lab-climate"

# What a sample can measure. A check is there only for its checksum.
RATE, SECONDS, P50, P99, CHECK = "rows_per_second", "seconds", "delay_p50_ms", "delay_p99_ms", "check"
LOAD = "paced_rows_per_second"


class BenchError(Exception):
    """A program failed, or gave a wrong answer."""


@dataclass(frozen=True)
class Sample:
    program: str
    workload: str
    measure: str
    # None if the program's own figure means nothing.
    value: float | None
    # The flags of a sweep's point.
    setting: str = ""
    # Samples of one workload must have the same checksum if they have the same windows and keys.
    windows: int = 0
    keys: str = ""
    checksum: int | None = None


@dataclass(frozen=True)
class Figure:
    median: float
    least: float
    most: float
    count: int


@dataclass
class Samples:
    taken: list[Sample] = field(default_factory=list)

    def add(self, samples: Iterable[Sample]) -> None:
        """Keeps them, and fails at the first whose checksum is not that of the same rows before."""
        for new in samples:
            others = [old for old in self._of_same_rows(new) if old.checksum != new.checksum]
            self.taken.append(new)
            if others:
                both = " and ".join(
                    f"{s.checksum} from {s.program} {s.setting}".strip() for s in (others[0], new)
                )
                raise BenchError(f"the checksums of {new.workload} over {new.windows} windows differ: {both}")

    def _of_same_rows(self, sample: Sample) -> list[Sample]:
        rows = (sample.workload, sample.windows, sample.keys)
        return [s for s in self.taken if (s.workload, s.windows, s.keys) == rows]

    def unchecked(self) -> list[tuple[str, int]]:
        """Each workload and count of windows for which a peer has a checksum and Tidelock has none."""
        alone = (
            s
            for s in self.taken
            if s.checksum is not None and all(other.program != TIDELOCK for other in self._of_same_rows(s))
        )
        return sorted({(s.workload, s.windows) for s in alone})

    def figure(self, program: str, workload: str, measure: str = RATE, setting: str = "") -> Figure | None:
        wanted = (program, workload, measure, setting)
        values = [
            s.value
            for s in self.taken
            if (s.program, s.workload, s.measure, s.setting) == wanted and s.value is not None
        ]
        return Figure(statistics.median(values), min(values), max(values), len(values)) if values else None
