"""A CSV file, a Parquet file or a data frame, as columns of checked numbers or text."""

import glob
import os
from typing import Any

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.layout import quoted
from whyrl.errors import WhyRLError, find_name
from whyrl.files import existing


class Table:
    """Names match in any letter case. Rows count from 1 below the header, and empty ones are left out."""

    def __init__(self, database: Any, source: Any) -> None:
        self._database = database
        if isinstance(source, str | os.PathLike):
            path = existing(source, "log")
            pattern = glob.escape(str(path.resolve()))  # DuckDB takes a path as a pattern.
            if path.suffix.lower() == ".parquet":
                rows = database.read_parquet(pattern)
            else:
                rows = database.read_csv(pattern, header=True, all_varchar=True)
        elif hasattr(source, "columns"):
            database.register("frame", source)
            rows = database.table("frame")
        else:
            raise WhyRLError(f"A log is a CSV file, a Parquet file or a data frame, not a {type(source).__name__}.")
        self._text = {name for name, kind in zip(rows.columns, rows.types, strict=True) if kind.id in ("varchar", "enum")}
        self._cells = {
            name: f"nullif(trim({quoted(name)}::VARCHAR), '')" if name in self._text else quoted(name)
            for name in rows.columns
        }
        rows.filter(" OR ".join(f"{cell} IS NOT NULL" for cell in self._cells.values())).create("log")
        counts = database.sql(f"SELECT count(*), {', '.join(f'count({c})' for c in self._cells.values())} FROM log")
        self.rows, *filled = counts.fetchall()[0]
        self.names = [name for name, count in zip(self._cells, filled, strict=True) if count]

    def find(self, name: str) -> str | None:
        return next((own for own in self.names if own.strip().casefold() == name.strip().casefold()), None)

    def require(self, name: str) -> str:
        return self.find(name) or self.names[find_name("column", name, self.names)]

    def _fetch(self, expression: str) -> Array:
        return self._database.sql(f"SELECT {expression} AS cell FROM log").fetchnumpy()["cell"]

    def first(self, name: str) -> Any:
        """The first cell of the column that is not empty."""
        cell = self._cells[name]
        return self._database.sql(f"SELECT {cell} FROM log WHERE {cell} IS NOT NULL LIMIT 1").fetchall()[0][0]

    def _as_numbers(self, name: str) -> Array:
        cell = self._cells[name]
        if name in self._text:
            cell = f"CASE lower({cell}) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {cell} END"
        return self._fetch(f"TRY_CAST({cell} AS DOUBLE)")

    def is_words(self, name: str) -> bool:
        """Whether the column holds words, and no number."""
        return name in self._text and bool(self._fetch(f"count_if(regexp_matches({self._cells[name]}, '^[-+.0-9]')) = 0")[0])

    def numbers(self, name: str, empty: float | None = None) -> Array:
        """`empty` stands in for an empty cell, which is otherwise an error."""
        values = self._as_numbers(name)
        faulty = np.ma.getmaskarray(values)
        if faulty.any():
            cells = self._fetch(f"{self._cells[name]}::VARCHAR")
            faulty = faulty & (~np.ma.getmaskarray(cells) | (empty is None))
            if faulty.any():
                row = int(faulty.argmax())
                found = "is empty or NaN" if cells[row] is np.ma.masked else f"holds {cells[row]!r:.60}"
                raise WhyRLError(f"Row {row + 1} of column {name!r} {found}. It needs a plain number, such as 1234.5.")
        return np.ma.filled(values, empty)

    def codes(self, name: str) -> tuple[list[str], Array]:
        """The column's distinct cells in order of first appearance, and each row's place among them."""
        cells = self._fetch(f"{self._cells[name]}::VARCHAR")
        if np.ma.is_masked(cells):
            raise WhyRLError(f"Row {np.ma.getmaskarray(cells).argmax() + 1} of column {name!r} is empty.")
        places: dict[str, int] = {}
        codes = np.fromiter((places.setdefault(cell, len(places)) for cell in np.ma.getdata(cells)), int, len(cells))
        return list(places), codes
