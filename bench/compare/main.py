"""Measures Tidelock beside its peers, and writes results.md, results.json and throughput.svg.

It fails if a program does, or if two disagree on a checksum. An aim that is missed is only reported.
"""

import argparse
import os
import platform
import re
import sys
from functools import partial
from pathlib import Path

import chart
import programs
import report
from climate import Climate
from samples import DUCKDB, FLINK, LIMIT, TIDELOCK, TUNED, UNPROTECTED, WORKLOADS, BenchError
from schedule import MAX_WINDOWS, Schedule

PARTS = ("throughput", "text", "delay", "sweeps", "mqtt")
PEERS = (UNPROTECTED, DUCKDB, FLINK, LIMIT)
MAX_ROUNDS = 99


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench BENCH_FLAGS=", description=__doc__)
    add = parser.add_argument
    add(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=PARTS,
        help="delay brings throughput with it (default: all)",
    )
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="what runs beside Tidelock (default: all)")
    add("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS, help="default: all")
    add("--rounds", type=int, default=3, help="runs for each median (default: 3)")
    add(
        "--windows",
        type=int,
        default=50,
        help="windows in a run; fast ones take more, slow ones fewer (default: 50)",
    )
    add(
        "--out",
        type=Path,
        default=Path("dist/bench"),
        help="the folder for the results (default: dist/bench)",
    )
    add(
        "--redraw",
        action="store_true",
        help="measure nothing, and start from the results.json in that folder",
    )
    flags = parser.parse_args()
    for name, most in (("rounds", MAX_ROUNDS), ("windows", MAX_WINDOWS)):
        if not 1 <= getattr(flags, name) <= most:
            parser.error(f"--{name} must be from 1 to {most}")
    return flags


def machine() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def measure(flags: argparse.Namespace, results: report.Results) -> None:
    schedule = Schedule(results.samples, flags.peers, flags.workloads, flags.rounds, flags.windows)
    if "throughput" in flags.parts or "delay" in flags.parts:
        schedule.throughput()
    if "text" in flags.parts:
        climate = Climate()
        ducks = {
            program: partial(climate.duckdb, program) for program in (DUCKDB, TUNED) if DUCKDB in flags.peers
        }
        schedule.text({TIDELOCK: climate.tidelock, **ducks})
    if "delay" in flags.parts:
        schedule.delay()
    if "sweeps" in flags.parts:
        schedule.sweeps()
    if "mqtt" in flags.parts:
        results.mqtt = programs.mqtt()


def main(flags: argparse.Namespace) -> None:
    flags.out.mkdir(parents=True, exist_ok=True)
    if flags.redraw:
        results = report.from_json((flags.out / "results.json").read_text())
    else:
        results = report.Results(machine())
        try:
            measure(flags, results)
        except (BenchError, KeyboardInterrupt):
            (flags.out / "unfinished.json").write_text(report.to_json(results))
            print(f"What was measured so far is in {flags.out}/unfinished.json", file=sys.stderr)
            raise
    markdown = report.to_markdown(results)
    print(markdown)
    (flags.out / "results.md").write_text(markdown)
    (flags.out / "results.json").write_text(report.to_json(results))
    picture = flags.out / "throughput.svg"
    if any(results.samples.figure(TIDELOCK, workload) for workload in WORKLOADS):
        chart.draw(results.samples, picture)
    else:
        picture.unlink(missing_ok=True)  # it would be of another run
    print(f"The results are in {flags.out}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main(parse_flags())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
