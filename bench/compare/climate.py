"""The case lab-climate, from gzipped text to rows: `tidelock run`, and the same query in DuckDB."""

import gzip
import json
import runpy
import time
from datetime import UTC, timedelta
from typing import Any

import duckdb
from programs import SHARED, TIDELOCK_PATH, output_of
from samples import CLIMATE, DUCKDB, SECONDS, TIDELOCK, TUNED, BenchError, Sample

CASE = SHARED / "cases" / CLIMATE
WINDOW = timedelta(hours=6)

# DuckDB is told the columns, as the pipeline is, and converts only those that the query uses.
QUERY = """
SELECT time_bucket(INTERVAL 6 HOUR, date + clock, TIMESTAMP '1970-01-01') AS window_start, mote,
    avg(temperature * 1.8 + 32) AS mean, min(temperature) AS coldest, max(temperature) AS warmest,
    count(*) AS samples, count(light) AS lit
FROM read_csv(?, delim = ' ', header = false, auto_detect = false, SETTINGS columns = {
    'date': 'DATE', 'clock': 'TIME', 'epoch': 'VARCHAR', 'mote': 'INTEGER',
    'temperature': 'DOUBLE', 'humidity': 'VARCHAR', 'light': 'DOUBLE', 'voltage': 'VARCHAR'})
WHERE temperature > 0 AND temperature < 50
GROUP BY ALL
ORDER BY window_start
"""
# With its own buffer of 32 MB, one core mostly waits for the other to unpack.
# These are the fastest settings that we found.
SETTINGS = {DUCKDB: "", TUNED: "buffer_size = 2097152, quote = '', escape = '',"}


class Climate:
    def __init__(self) -> None:
        # Rows are read and compared by the cases' own checker.
        checker = runpy.run_path(str(SHARED / "cases/check"))
        self._parse, self._compare = checker["parse"], checker["compare_rows"]
        self._expected = self._parse(gzip.decompress((CASE / "expected.jsonl.gz").read_bytes()).decode())
        (source,) = json.loads((CASE / "case.json").read_text())["inputs"]
        self._input = CASE / source.split("=")[1]
        self._input.read_bytes()  # so that the first to run does not pay for the disk

    def tidelock(self) -> list[Sample]:
        """Times the whole process, which ends with status 0 only if every result has a good verdict."""
        started = time.perf_counter()
        text = output_of(
            TIDELOCK_PATH, "run", CASE / "pipeline.yaml", "--input", self._input, "--output=json"
        )
        seconds = time.perf_counter() - started
        return self._checked(TIDELOCK, seconds, self._parse(text))

    def duckdb(self, program: str) -> list[Sample]:
        """Times the query alone, in a new database."""
        with duckdb.connect() as database:
            started = time.perf_counter()
            table = database.execute(
                QUERY.replace("SETTINGS", SETTINGS[program]), [str(self._input)]
            ).fetchall()
            seconds = time.perf_counter() - started
            names = [column[0] for column in database.description]
        rows = [dict(zip(names, row, strict=True)) for row in table]
        for row in rows:
            row["window_start"] = row["window_start"].replace(tzinfo=UTC)
            row["window_end"] = row["window_start"] + WINDOW
        return self._checked(program, seconds, rows)

    def _checked(self, program: str, seconds: float, rows: list[dict[str, Any]]) -> list[Sample]:
        if fault := self._compare(rows, self._expected, ordered=False):
            raise BenchError(f"{program} got {CLIMATE} wrong: {fault}")
        return [Sample(program, CLIMATE, SECONDS, seconds)]
