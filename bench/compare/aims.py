"""The ratios that Tidelock aims for. Each is of two medians from one run."""

from dataclasses import dataclass

from samples import (
    CLIMATE,
    DUCKDB,
    FLINK,
    LIMIT,
    P50,
    P99,
    SECONDS,
    TIDELOCK,
    TUNED,
    UNPROTECTED,
    WORKLOADS,
    Samples,
)

# The least multiple of each peer's throughput.
MULTIPLES: dict[str, dict[str, float]] = {
    "winsum": {LIMIT: 0.5, FLINK: 5},
    "filter": {LIMIT: 0.5, FLINK: 5},
    "sumbykey": {DUCKDB: 1, FLINK: 20},
    "distinct": {DUCKDB: 1, FLINK: 20},
    "topk": {DUCKDB: 1, FLINK: 20},
    "join": {DUCKDB: 0.7, FLINK: 20},
}
KEYED = ("sumbykey", "distinct", "topk", "join")
MOST_COST_PERCENT, MOST_TEXT_MULTIPLE, MOST_DELAY_MS = 25, 1.5, 50
NAMES = {
    TIDELOCK: "Tidelock",
    UNPROTECTED: "unprotected",
    DUCKDB: "DuckDB",
    TUNED: "DuckDB, tuned",
    FLINK: "Flink",
    LIMIT: "the ingest limit",
}


@dataclass(frozen=True)
class Aim:
    workload: str
    what: str
    value: float
    unit: str
    # Both are None for a figure that is only reported.
    aim: str | None = None
    reached: bool | None = None


def aims(samples: Samples) -> list[Aim]:
    """Those that the samples bear on."""
    return _throughput(samples) + _cost(samples) + _text(samples) + _delay(samples)


def _throughput(samples: Samples) -> list[Aim]:
    found = []
    for workload, multiples in MULTIPLES.items():
        for peer, least in multiples.items():
            ours = samples.figure(TIDELOCK, workload)
            theirs = samples.figure(peer, "ingest" if peer == LIMIT else workload)
            if ours and theirs:
                ratio, what = ours.median / theirs.median, f"throughput, against {NAMES[peer]}"
                found.append(Aim(workload, what, ratio, "x", f"{least}x or more", ratio >= least))
    return found


def _cost(samples: Samples) -> list[Aim]:
    found = []
    for workload in WORKLOADS:
        ours, bare = samples.figure(TIDELOCK, workload), samples.figure(UNPROTECTED, workload)
        if ours and bare:
            cost = 100 * (1 - ours.median / bare.median)
            aim = (
                (f"under {MOST_COST_PERCENT}%", cost < MOST_COST_PERCENT)
                if workload in KEYED
                else (None, None)
            )
            found.append(Aim(workload, "cost of security", cost, "%", *aim))
    return found


def _text(samples: Samples) -> list[Aim]:
    found = []
    for peer in (DUCKDB, TUNED):
        ours, theirs = samples.figure(TIDELOCK, CLIMATE, SECONDS), samples.figure(peer, CLIMATE, SECONDS)
        if ours and theirs:
            ratio, aim = ours.median / theirs.median, f"{MOST_TEXT_MULTIPLE}x or less"
            found.append(
                Aim(CLIMATE, f"time, against {NAMES[peer]}", ratio, "x", aim, ratio <= MOST_TEXT_MULTIPLE)
            )
    return found


def _delay(samples: Samples) -> list[Aim]:
    return [
        Aim(workload, what, delay.median, " ms", f"{MOST_DELAY_MS} ms or less", delay.median <= MOST_DELAY_MS)
        for workload in WORKLOADS
        for measure, what in ((P50, "delay, 50th percentile"), (P99, "delay, 99th percentile"))
        if (delay := samples.figure(TIDELOCK, workload, measure))
    ]
