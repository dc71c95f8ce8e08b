import json
import sys
from collections.abc import Sequence
from dataclasses import replace

import programs
import pytest
import report
from aims import aims
from samples import (
    CLIMATE,
    DUCKDB,
    FLINK,
    LIMIT,
    LOAD,
    P50,
    P99,
    RATE,
    SECONDS,
    TIDELOCK,
    UNPROTECTED,
    WORKLOADS,
    BenchError,
    Figure,
    Sample,
    Samples,
)
from schedule import Schedule

TOPK = Sample(TIDELOCK, "topk", RATE, 35e6, windows=5, checksum=516709111300)


def holding(*samples: Sample) -> Samples:
    held = Samples()
    held.add(samples)
    return held


def bench_line(**changes: object) -> str:
    line = {"workload": "topk", RATE: 35e6, "checksum": TOPK.checksum, "rows": 5_000_000, "keys": 11_000}
    return json.dumps(line | changes) + "\n"


def test_a_peers_lines_are_found_among_its_chatter() -> None:
    text = (
        "SLF4J: no logger\nflink topk 2.5 Mrows/s checksum 516709111300\nflink join 1.0 Mrows/s checksum 7\n"
    )
    assert programs.parse_peer(text, FLINK, ["topk"], 5) == [replace(TOPK, program=FLINK, value=2.5e6)]
    limit = programs.parse_peer("limit ingest 240.5 Mrows/s\n", LIMIT, ["ingest"], 0)
    assert limit == [Sample(LIMIT, "ingest", RATE, 240.5e6)]


@pytest.mark.parametrize("rate", ["-12.5", "0.0", "Infinity", "NaN"])
def test_a_senseless_rate_is_dropped_and_its_checksum_kept(rate: str) -> None:
    samples = programs.parse_peer(f"flink topk {rate} Mrows/s checksum 516709111300", FLINK, ["topk"], 5)
    assert samples == [replace(TOPK, program=FLINK, value=None)]
    assert holding(*samples).figure(FLINK, "topk") is None


@pytest.mark.parametrize("text", ["", "flink topk 2.5 Mrows/s", "duckdb topk 2.5 Mrows/s checksum 1"])
def test_a_peer_must_give_each_workloads_checksum(text: str) -> None:
    with pytest.raises(BenchError, match="flink printed no rate and checksum for topk"):
        programs.parse_peer(text, FLINK, ["topk"], 5)


def test_only_other_keys_excuse_another_checksum() -> None:
    def keys(**changes: object) -> str:
        return programs.parse_bench(bench_line(**changes), TIDELOCK, "topk", 5, "")[0].keys

    assert programs.parse_bench(bench_line(), TIDELOCK, "topk", 5, "") == [TOPK]
    assert keys(string_keys=True) == ""
    assert len({keys(), keys(keys=10), keys(keys=1_000_000), keys(skew=1), keys(skew=2)}) == 5


def test_a_paced_run_gives_delays_and_no_throughput() -> None:
    samples = programs.parse_bench(
        bench_line(rate=36e6, delay_p50_ms=4, delay_p99_ms=9), TIDELOCK, "topk", 5, ""
    )
    assert {s.measure: s.value for s in samples} == {LOAD: 35e6, P50: 4, P99: 9}


@pytest.mark.parametrize("text", ["", "{}", bench_line(rows=4_999_999), bench_line(workload="join")])
def test_a_line_of_another_run_is_refused(text: str) -> None:
    with pytest.raises(BenchError, match="tidelock printed"):
        programs.parse_bench(text, TIDELOCK, "topk", 5, "")


def test_go_benchmarks_are_found_or_missed() -> None:
    text = "goos: linux\nBenchmarkJSON\nBenchmarkJSON/qos0-2  \t 1\t 81234 messages/s\nPASS\n"
    assert programs.parse_go_benchmarks(text) == ["BenchmarkJSON/qos0-2 1 81234 messages/s"]
    with pytest.raises(BenchError, match="no benchmark"):
        programs.parse_go_benchmarks("PASS\n")


def test_a_failed_program_is_quoted() -> None:
    with pytest.raises(BenchError, match="status 1:\nno room"):
        programs.output_of(sys.executable, "-c", "raise SystemExit('no' + ' room')")


def test_checksums_are_compared_only_over_the_same_rows() -> None:
    wrong = replace(TOPK, program=DUCKDB, checksum=1)
    samples = holding(TOPK, replace(wrong, windows=6), replace(wrong, workload="join"))
    samples.add([replace(TOPK, keys="10", checksum=2), replace(TOPK, program=FLINK)])
    assert samples.unchecked() == [("join", 5), ("topk", 6)]
    with pytest.raises(
        BenchError, match="topk over 5 windows differ: 516709111300 from tidelock and 1 from duckdb"
    ):
        samples.add([wrong])


def test_a_figure_is_the_median_of_its_own_samples() -> None:
    samples = holding(
        *(replace(TOPK, value=value) for value in (9, 1, 2)), replace(TOPK, setting="--lanes 1")
    )
    assert samples.figure(TIDELOCK, "topk") == Figure(2, 1, 9, 3)
    samples.add([replace(TOPK, value=4), replace(TOPK, program=FLINK)])
    assert samples.figure(TIDELOCK, "topk") == Figure(3, 1, 9, 4)


def test_aims_are_judged_and_printed() -> None:
    rates = {
        "join": {TIDELOCK: 14, UNPROTECTED: 20, DUCKDB: 20, FLINK: 1},
        "winsum": {TIDELOCK: 120, UNPROTECTED: 200, DUCKDB: 900},
        "ingest": {LIMIT: 200},
    }
    samples = holding(
        *(Sample(program, w, RATE, rate * 1e6) for w in rates for program, rate in rates[w].items()),
        *(Sample(TIDELOCK, CLIMATE, SECONDS, seconds) for seconds in (1.5, 1.6, 1.9)),
        Sample(DUCKDB, CLIMATE, SECONDS, 1),
        Sample(TIDELOCK, "join", P50, 50),
        Sample(TIDELOCK, "join", P99, 51),
    )
    assert [(aim.workload, round(aim.value, 6), aim.reached) for aim in aims(samples)] == [
        *(("winsum", 0.6, True), ("join", 0.7, True), ("join", 14, False)),
        *(("winsum", 40, None), ("join", 30, False)),
        *((CLIMATE, 1.6, False), ("join", 50, True), ("join", 51, False)),
    ]
    results = report.Results("2 cores", samples, ["BenchmarkJSON 1 5 messages/s"])
    assert report.from_json(report.to_json(results)) == results
    lines = report.to_markdown(results).splitlines()
    assert "| `winsum` | 120 | 200 | 900 | - |" in lines
    assert "| Tidelock | 1.60 (1.50 to 1.90) |" in lines
    assert "| `join` | cost of security | 30.0% | under 25% | **no** |" in lines
    assert not any("topk" in line or "Sweeps" in line for line in lines)


def test_rounds_interleave_and_tidelock_answers_for_each_count_of_windows(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    def run(program: str, workloads: Sequence[str], windows: int) -> list[Sample]:
        wrong = (program, windows) == (FLINK, wrong_at)
        return [Sample(program, w, RATE, 1, windows=windows, checksum=windows + wrong) for w in workloads]

    monkeypatch.setattr(
        programs, "bench", lambda program, workload, windows: run(program, [workload], windows)
    )
    monkeypatch.setattr(programs, "flink", lambda workloads, windows: run(FLINK, workloads, windows))
    wrong_at, samples = 0, Samples()
    Schedule(samples, [UNPROTECTED, FLINK], ["join"], rounds=2, windows=50).throughput()
    assert [(s.program, s.windows) for s in samples.taken] == [
        *((TIDELOCK, 50), (UNPROTECTED, 50), (FLINK, 5)),
        *((UNPROTECTED, 50), (TIDELOCK, 50), (FLINK, 5)),
        (TIDELOCK, 5),
    ]
    assert samples.figure(TIDELOCK, "join") == Figure(1, 1, 1, 2)

    wrong_at = 10
    with pytest.raises(BenchError, match="over 10 windows differ"):
        Schedule(Samples(), [FLINK], WORKLOADS, rounds=1, windows=50).throughput()
