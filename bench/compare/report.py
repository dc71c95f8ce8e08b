"""A run's results, as JSON and as Markdown."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field

from aims import NAMES, Aim, aims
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
    TUNED,
    UNPROTECTED,
    WORKLOADS,
    Figure,
    Sample,
    Samples,
)
from schedule import KEYED, SWEEPS, UNSWEPT

COMPARED = (TIDELOCK, UNPROTECTED, DUCKDB, FLINK)
ABSENT = "-"


@dataclass
class Results:
    machine: str
    samples: Samples = field(default_factory=Samples)
    # The lines of the MQTT source's Go benchmarks.
    mqtt: list[str] = field(default_factory=list)


def to_json(results: Results) -> str:
    samples, figures = results.samples, []
    for key in dict.fromkeys((s.program, s.workload, s.measure, s.setting) for s in samples.taken):
        if figure := samples.figure(*key):
            figures.append(
                dict(zip(("program", "workload", "measure", "setting"), key, strict=True)) | asdict(figure)
            )
    document = {
        "machine": results.machine,
        "aims": [asdict(aim) for aim in aims(samples)],
        "figures": figures,
        "mqtt": results.mqtt,
        "samples": [asdict(sample) for sample in samples.taken],
    }
    return json.dumps(document, indent=1) + "\n"


def from_json(text: str) -> Results:
    document, samples = json.loads(text), Samples()
    samples.add(Sample(**sample) for sample in document["samples"])
    return Results(document["machine"], samples, document["mqtt"])


def to_markdown(results: Results) -> str:
    samples = results.samples
    sections = {
        "Million rows a second": _throughput(samples),
        f"Seconds for {CLIMATE}, from gzipped text": _text(samples),
        "From a window's closing frame to its verdict, at half of full load": _delay(samples),
        "Sweeps, in million rows a second": _sweeps(samples),
        "The MQTT source": "".join(f"    {line}\n" for line in results.mqtt),
        "Aims": _table(["workload", "what", "measured", "aim", "reached"], map(_aim, aims(samples))),
    }
    head = f"On {results.machine}. Each figure is a median, with the least and the most in brackets.\n"
    return "\n".join([head, *(f"## {title}\n\n{body}" for title, body in sections.items() if body)])


def number(value: float) -> str:
    """Three digits, and no exponent."""
    return f"{value:.{0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2}f}"


def _cell(figure: Figure | None, unit: float = 1) -> str:
    if figure is None:
        return ABSENT
    spread = f" ({number(figure.least / unit)} to {number(figure.most / unit)})" if figure.count > 1 else ""
    return number(figure.median / unit) + spread


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out the rows that have no figure, and is empty if none has."""
    kept = [row for row in rows if any(cell != ABSENT for cell in row[1:])]
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *kept]) if kept else ""


def _throughput(samples: Samples) -> str:
    def windows(program: str, workload: str) -> str:
        wanted = (program, workload, RATE, "")
        runs = (s for s in samples.taken if (s.program, s.workload, s.measure, s.setting) == wanted)
        return next((str(s.windows) for s in runs), ABSENT)

    heads = [NAMES[program] for program in COMPARED]
    rates = ([f"`{w}`", *(_cell(samples.figure(program, w), 1e6) for program in COMPARED)] for w in WORKLOADS)
    counts = ([f"`{w}`", *(windows(program, w) for program in COMPARED)] for w in WORKLOADS)
    limit = samples.figure(LIMIT, "ingest")
    parts = [
        _table(["workload", *heads], rates),
        f"The ingest limit is {_cell(limit, 1e6)}.\n" if limit else "",
        _table(["windows in a run", *heads], counts),
    ]
    return "\n".join(filter(None, parts))


def _text(samples: Samples) -> str:
    rows = (
        [NAMES[program], _cell(samples.figure(program, CLIMATE, SECONDS))]
        for program in (TIDELOCK, DUCKDB, TUNED)
    )
    return _table(["program", "seconds"], rows)


def _delay(samples: Samples) -> str:
    units = {LOAD: 1e6, P50: 1, P99: 1}
    rows = ([f"`{w}`", *(_cell(samples.figure(TIDELOCK, w, m), units[m]) for m in units)] for w in WORKLOADS)
    return _table(["workload", "million rows a second", "50th percentile, ms", "99th percentile, ms"], rows)


def _sweeps(samples: Samples) -> str:
    labels = {UNSWEPT: "none"} | {setting: f"`{setting}`" for setting in SWEEPS}
    rows = (
        [label, *(_cell(samples.figure(TIDELOCK, w, RATE, setting), 1e6) for w in KEYED)]
        for setting, label in labels.items()
    )
    return _table(["flags", *(f"`{w}`" for w in KEYED)], rows)


def _aim(aim: Aim) -> list[str]:
    reached = {True: "yes", False: "**no**", None: ABSENT}[aim.reached]
    return [f"`{aim.workload}`", aim.what, number(aim.value) + aim.unit, aim.aim or ABSENT, reached]
