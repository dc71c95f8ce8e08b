"""The picture of throughput for the docs."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch
from report import number
from samples import DUCKDB, FLINK, LIMIT, TIDELOCK, UNPROTECTED, WORKLOADS, Samples

BARS = {
    TIDELOCK: ("Tidelock, sealed and verified", "#0b5cad"),
    UNPROTECTED: ("Tidelock, unprotected", "#9cc3e8"),
    DUCKDB: ("DuckDB, plain rows in memory", "#e6a700"),
    FLINK: ("Flink, plain rows made in place", "#8a8f98"),
    LIMIT: ("ingest limit: TCP and AES-GCM alone", "#d5d8dc"),
}
# With no date and fixed names inside, the same figures give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "tidelock", "font.size": 9}


def draw(samples: Samples, path: Path) -> None:
    """Each workload has a panel with a scale of its own, as they differ a hundredfold."""
    with matplotlib.rc_context(STYLE):
        picture = Figure(figsize=(9, 5), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.15))
        shown: set[str] = set()
        for workload, panel in zip(WORKLOADS, picture.subplots(2, 3).flat, strict=True):
            figures = {program: samples.figure(program, workload) for program in BARS}
            if workload in ("winsum", "filter"):
                figures[LIMIT] = samples.figure(LIMIT, "ingest")
            bars = {program: figure for program, figure in figures.items() if figure}
            for row, (program, figure) in enumerate(bars.items()):
                panel.barh(row, figure.median, color=BARS[program][1], height=0.75)
                panel.plot([figure.least, figure.most], [row, row], color="#222", linewidth=1)
                label = number(figure.median / 1e6)
                panel.annotate(label, (figure.most, row), (4, 0), textcoords="offset points", va="center")
            shown |= bars.keys()
            panel.set_title(workload, loc="left", fontweight="bold")
            widest = max((figure.most for figure in bars.values()), default=1)
            panel.set(xlim=(0, 1.2 * widest), ylim=(len(BARS) - 0.5, -0.6), xticks=[], yticks=[])
            panel.spines[:].set_visible(False)
        picture.suptitle(
            "Million rows a second: medians, with lines from least to most. Each panel has its own scale."
        )
        handles = [
            Patch(label=label, color=colour) for program, (label, colour) in BARS.items() if program in shown
        ]
        picture.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
        picture.savefig(path, metadata={"Date": None})
