"""Runs each program as it is, and reads what it prints."""

import json
import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from samples import DUCKDB, FLINK, LIMIT, LOAD, P50, P99, RATE, TIDELOCK, UNPROTECTED, BenchError, Sample

ROOT = Path(__file__).absolute().parents[2]
SHARED = ROOT.parent / "shared"
PEERS = SHARED / "rigs/peers"
TIDELOCK_PATH = ROOT / "bin/tidelock"
BENCHES: dict[str, list[str | Path]] = {
    TIDELOCK: [TIDELOCK_PATH, "bench"],
    UNPROTECTED: [ROOT / "target/bench/unprotected"],
}
PATIENCE_SECONDS = 1800

PEER_LINE = re.compile(r"^(\w+) (\w+) (\S+) Mrows/s(?: checksum (\d+))?$", re.MULTILINE)
GO_BENCHMARK_LINE = re.compile(r"^Benchmark\S+\s+\d+\s.*$", re.MULTILINE)


def output_of(*command: str | Path) -> str:
    line = shlex.join(map(str, command))
    # Java writes numbers as the locale has them.
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(f"running {line}: {error}") from error
    if done.returncode:
        raise BenchError(
            f"{line} ended with status {done.returncode}:\n{(done.stdout + done.stderr)[-2000:]}"
        )
    return done.stdout


def parse_peer(text: str, program: str, workloads: Sequence[str], windows: int) -> list[Sample]:
    lines = {match[2]: match for match in PEER_LINE.finditer(text) if match[1] == program}
    samples = []
    for workload in workloads:
        line = lines.get(workload)
        if line is None or (line[4] is None and program != LIMIT):
            raise BenchError(f"{program} printed no rate and checksum for {workload}:\n{text[-2000:]}")
        # Flink subtracts its start-up, which can outlast a short run.
        rate, checksum = float(line[3]) * 1e6, int(line[4]) if line[4] else None
        value = rate if 0 < rate < math.inf else None
        samples.append(Sample(program, workload, RATE, value, windows=windows, checksum=checksum))
    return samples


def parse_bench(text: str, program: str, workload: str, windows: int, setting: str) -> list[Sample]:
    try:
        line = json.loads(text)
        if (line["workload"], line["rows"]) != (workload, windows * 1_000_000):
            raise ValueError(f"it should have run {workload} over {windows} million rows")
        # Strings stand for the same keys, and give the same checksums. So do the peers' own counts of keys.
        usual = line["keys"] == (1_000_000 if workload == "join" else 11_000) and "skew" not in line
        keys = "" if usual else f"{line['keys']} with skew {line.get('skew', 0)}"
        # A paced run's rate is not what it could do.
        measures = {LOAD: RATE, P50: P50, P99: P99} if "rate" in line else {RATE: RATE}
        return [
            Sample(program, workload, measure, line[name], setting, windows, keys, line["checksum"])
            for measure, name in measures.items()
        ]
    except (ValueError, KeyError) as error:
        raise BenchError(f"{program} printed {text!r}: {error}") from error


def bench(program: str, workload: str, windows: int, setting: str = "", rate: float = 0) -> list[Sample]:
    flags = [
        f"--windows={windows}",
        "--output=json",
        *setting.split(),
        *([f"--rate={rate:.0f}"] if rate else []),
    ]
    return parse_bench(output_of(*BENCHES[program], workload, *flags), program, workload, windows, setting)


def flink(workloads: Sequence[str], windows: int) -> list[Sample]:
    return parse_peer(output_of(PEERS / "flink/run.sh", str(windows), *workloads), FLINK, workloads, windows)


def duckdb(workloads: Sequence[str], windows: int) -> list[Sample]:
    """It runs every workload, whichever are wanted."""
    return parse_peer(
        output_of(sys.executable, PEERS / "duckdb_peer.py", str(windows)), DUCKDB, workloads, windows
    )


def limit() -> list[Sample]:
    return parse_peer(output_of("go", "run", PEERS / "limit/main.go"), LIMIT, ["ingest"], 0)


def parse_go_benchmarks(text: str) -> list[str]:
    lines = [" ".join(line.split()) for line in GO_BENCHMARK_LINE.findall(text)]
    if not lines:
        raise BenchError(f"go test printed no benchmark:\n{text[-2000:]}")
    return lines


def mqtt() -> list[str]:
    return parse_go_benchmarks(output_of("go", "test", "./bench/mqtt", "-run", "^$", "-bench", "."))
