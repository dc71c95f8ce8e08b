"""What is run, over how many windows, and in which order."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import programs
from samples import CHECK, DUCKDB, FLINK, LIMIT, TIDELOCK, UNPROTECTED, Sample, Samples

MAX_WINDOWS = 500  # of `tidelock bench`

# A run should take long enough to be steady, and no longer. These are multiples of --windows.
OUR_SHARES = {"winsum": 3, "filter": 3}
FLINK_SHARES = {"winsum": 1, "filter": 3, "sumbykey": 0.2, "distinct": 0.2, "topk": 0.2, "join": 0.1}
DELAY_SHARE = 2  # by default 100 windows, the fewest whose 99th percentile is not their maximum
SWEEP_SHARES = {"sumbykey": 0.4, "topk": 0.3, "join": 0.2}
# So many keys spill, which is slow. Their rows are their own, so no other point needs the same windows.
SPILLING_SHARES = {"--keys 100000": 0.2, "--keys 1000000": 0.1, "--keys 10000000": 0.1}

# Each point changes one thing. With few keys or skewed ones, a join's pairs would be what is measured.
GROUPING, KEYED = ("sumbykey", "topk"), ("sumbykey", "topk", "join")
SWEEPS = {
    "--lanes 1": KEYED,
    "--lanes 4": KEYED,
    "--batch-rows 100": KEYED,
    "--batch-rows 1000": KEYED,
    "--batch-rows 5000": KEYED,
    "--secure-memory 4Mi": KEYED,
    "--secure-memory 64Mi": KEYED,
    "--secure-memory 256Mi": KEYED,
    "--keys 10": GROUPING,
    "--keys 1000": GROUPING,
    "--keys 100000": KEYED,
    "--keys 1000000": GROUPING,
    "--keys 10000000": KEYED,
    "--string-keys": KEYED,
    "--skew 1": GROUPING,
}
# Their point of reference has as few windows as they do. It names a default, to be told from the main figure.
UNSWEPT = "--secure-memory 12Mi"


@dataclass
class Schedule:
    samples: Samples
    peers: Sequence[str]
    workloads: Sequence[str]
    rounds: int
    windows: int

    def throughput(self) -> None:
        """Every round has every program, so that a slow spell of the machine falls on them all."""
        for turn in range(self.rounds):
            for workload in self.workloads:
                for program in self._in_turn([TIDELOCK, UNPROTECTED], turn):
                    self._take(programs.bench(program, workload, self._share(OUR_SHARES.get(workload, 1))))
            if LIMIT in self.peers:
                self._take(programs.limit())
            if DUCKDB in self.peers:
                self._take(programs.duckdb(self.workloads, self.windows))
            if FLINK in self.peers:
                windows = {workload: self._share(FLINK_SHARES[workload]) for workload in self.workloads}
                for count in sorted(set(windows.values())):
                    self._take(programs.flink([name for name in windows if windows[name] == count], count))
        # A checksum depends on the count of windows, so Tidelock answers for each count that a peer had.
        for workload, count in self.samples.unchecked():
            (sample,) = programs.bench(TIDELOCK, workload, count)
            self._take([dataclasses.replace(sample, measure=CHECK, value=None)])

    def text(self, runs: dict[str, Callable[[], list[Sample]]]) -> None:
        for turn in range(2 * self.rounds + 1):  # they are short
            for program in reversed(runs) if turn % 2 else runs:
                self._take(runs[program]())

    def delay(self) -> None:
        for workload in self.workloads:
            full = self.samples.figure(TIDELOCK, workload)
            assert full, "throughput comes first"
            self._take(programs.bench(TIDELOCK, workload, self._share(DELAY_SHARE), rate=full.median / 2))

    def sweeps(self) -> None:
        for _ in range(self.rounds):
            for setting, workloads in ({UNSWEPT: KEYED} | SWEEPS).items():
                for workload in workloads:
                    if workload in self.workloads:
                        windows = self._share(SPILLING_SHARES.get(setting, SWEEP_SHARES[workload]))
                        self._take(programs.bench(TIDELOCK, workload, windows, setting))

    def _share(self, share: float) -> int:
        return min(max(round(share * self.windows), 1), MAX_WINDOWS)

    def _in_turn(self, rivals: list[str], turn: int) -> list[str]:
        """Those of them that were chosen, each going first in turn."""
        chosen = [program for program in rivals if program == TIDELOCK or program in self.peers]
        return chosen[::-1] if turn % 2 else chosen

    def _take(self, samples: list[Sample]) -> None:
        for s in samples:
            value = "" if s.value is None else f"{s.value:,.2f}"
            print(f"{s.program:11} {s.workload:11} {s.setting:22} {value:>15} {s.measure}", file=sys.stderr)
        self.samples.add(samples)
