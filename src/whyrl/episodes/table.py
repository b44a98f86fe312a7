"""A CSV file, a Parquet file or a data frame, as columns of checked numbers or text."""

import glob
import os
from typing import Any

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.layout import quoted
from whyrl.errors import WhyRLError, find_name
from whyrl.files import existing

_DECIMAL_COMMA = r"[-+]?\d+,\d+([eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


class Table:
    """Names match in any letter case. Rows count from 1 below the header, and empty ones are left out."""

    def __init__(self, database: Any, source: Any) -> None:
        self._database = database
        rows, headers = _open(database, source)
        texts = [kind.id in ("varchar", "enum") for kind in rows.types]
        cells = [
            f"nullif(trim({quoted(column)}::VARCHAR), '')" if text else quoted(column)
            for column, text in zip(rows.columns, texts, strict=True)
        ]
        rows.filter(" OR ".join(f"{cell} IS NOT NULL" for cell in cells)).create("log")
        self.rows, *filled = self._totals("count(*)", *(f"count({cell})" for cell in cells))
        self.names = [header for header, count in zip(headers, filled, strict=True) if header and count]
        self._columns = {h: (c, t) for h, c, t, n in zip(headers, cells, texts, filled, strict=True) if n}

    def find(self, name: str) -> str | None:
        found = [own for own in self.names if own.casefold() == name.strip().casefold()]
        found = [own for own in found if own == name] or found
        if len(found) > 1:
            raise WhyRLError(f"The log has {len(found)} columns named {name!r}. Keep one.")
        return found[0] if found else None

    def require(self, name: str) -> str:
        return self.find(name) or self.names[find_name("column", name, self.names)]

    def _totals(self, *expressions: str) -> tuple[Any, ...]:
        return self._database.sql(f"SELECT {', '.join(expressions)} FROM log").fetchall()[0]

    def _fetch(self, expression: str) -> Array:
        return self._database.sql(f"SELECT {expression} AS cell FROM log").fetchnumpy()["cell"]

    def first(self, name: str) -> Any:
        """The first cell of the column that is not empty."""
        return self._totals(f"any_value({self._columns[name][0]})")[0]

    def is_words(self, name: str) -> bool:
        """Whether the column holds words, and no number."""
        cell, text = self._columns[name]
        return text and not self._totals(f"count_if(regexp_matches({cell}, '^[-+]?[.]?[0-9]'))")[0]

    def is_numbers(self, name: str) -> bool:
        return not self._totals(f"count_if(TRY_CAST({self._columns[name][0]} AS DOUBLE) IS NULL)")[0]

    def numbers(self, name: str, empty: float | None = None) -> Array:
        """`empty` stands in for an empty cell, which is otherwise an error."""
        cell, text = self._columns[name]
        values = self._fetch(f"TRY_CAST({cell} AS DOUBLE)")
        if text and np.ma.is_masked(values):
            written = f"CASE lower({cell}) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {cell} END"
            # 0,5 shows that the commas are decimal ones, where 1,234 alone could be read in two ways.
            decimal = f"regexp_full_match({cell}, '{_DECIMAL_COMMA}') AND NOT regexp_full_match({cell}, '{_THOUSANDS}')"
            commas, points = self._totals(f"count_if({decimal})", f"count_if(contains({cell}, '.'))")
            if commas and not points:
                written = f"replace({cell}, ',', '.')"
            values = self._fetch(f"TRY_CAST({written} AS DOUBLE)")
        if np.ma.is_masked(values):
            cells = self._fetch(f"{cell}::VARCHAR")
            faulty = np.ma.getmaskarray(values) & (~np.ma.getmaskarray(cells) | (empty is None))
            if faulty.any():
                row = int(faulty.argmax())
                found = "is empty or NaN" if cells[row] is np.ma.masked else f"holds {cells[row]!r:.60}"
                raise WhyRLError(f"Row {row + 1} of column {name!r} {found}. It needs a plain number, such as 1234.5.")
        return np.ma.filled(values, empty)

    def codes(self, name: str) -> tuple[list[str], Array]:
        """The column's distinct cells in order of first appearance, and each row's place among them."""
        cells = self._fetch(f"{self._columns[name][0]}::VARCHAR")
        if np.ma.is_masked(cells):
            raise WhyRLError(f"Row {np.ma.getmaskarray(cells).argmax() + 1} of column {name!r} is empty.")
        places: dict[str, int] = {}
        codes = np.fromiter((places.setdefault(cell, len(places)) for cell in np.ma.getdata(cells)), int, len(cells))
        return list(places), codes


def _open(database: Any, source: Any) -> tuple[Any, list[str]]:
    """The rows, and the header of each of their columns."""
    if hasattr(source, "columns"):
        database.register("frame", source)
        rows = database.table("frame")
    elif not isinstance(source, str | os.PathLike):
        raise WhyRLError(f"A log is a CSV file, a Parquet file or a data frame, not a {type(source).__name__}.")
    elif (path := existing(source, "log").resolve()).suffix.lower() == ".parquet":
        rows = database.read_parquet(glob.escape(str(path)))  # DuckDB takes a path as a pattern.
    else:
        rows = database.read_csv(
            glob.escape(str(path)), header=False, all_varchar=True, null_padding=True, parallel=False
        )
        # A spreadsheet pads a title row with empty cells, so the header is the first row that is mostly full.
        top = [[(cell or "").strip() for cell in row] for row in rows.limit(50).fetchall()] or [[""]]
        most = max(sum(map(bool, row)) for row in top)
        header = next(index for index, row in enumerate(top) if sum(map(bool, row)) >= 0.7 * most)
        return rows.limit(2**62, offset=header + 1), top[header]
    return rows, [column.strip() for column in rows.columns]
