"""Find the rows of a sheet that sum other rows."""

import re

import numpy as np
import pyarrow as pa

from clickwise.data import values
from clickwise.data.arrays import values_of
from clickwise.data.batch import Batch
from clickwise.data.spelling import read_count

_WORDS = (
    "total|totals|totale|totaal|totalt|sum|summe|suma|somme|gesamt|gesamtsumme|gesamtergebnis|all|overall"
)
_TOTAL = re.compile(
    rf"\W*((grand|sub)\W?)?({_WORDS}|合计|总计|合計|итого|Итого)\b.*|.*\stotal", re.IGNORECASE | re.DOTALL
)
_LABEL_COLUMNS = 4  # the word stands in one of the first columns of text
_MAX_ROWS = 50_000


def find_totals(batch: Batch, whole: bool) -> list[int]:
    """The total rows in the last batch of a file; subtotals too if the batch is the `whole` file.

    The word is not enough, since Total is also a brand: the row's numbers must be sums.
    """
    if len(batch) < 2:
        return []
    named = _named(batch, whole and len(batch) <= _MAX_ROWS)
    if not named:
        return []
    table = np.array(
        [values.numbers(column, batch.decimal, read_count) for column in batch.columns.values()]
    ).T
    rows = np.array(sorted(named))
    own = table[rows]
    table[rows], table[~np.isfinite(table)] = 0, 0
    running = np.vstack([np.zeros(table.shape[1]), np.cumsum(table, axis=0)])
    everything, marks = running[-1], running[[0, *rows, len(batch)]]
    above, below = marks[1:-1] - marks[:-2], marks[2:] - marks[1:-1]

    def sums(expected: np.ndarray) -> np.ndarray:
        equal = np.isclose(own, expected, rtol=1e-9)
        return (equal.sum(axis=1) >= 2) & (equal & (own > 1)).any(axis=1)

    # A grand total may count rows that were filtered out, or that came in earlier batches.
    outer = (rows == len(batch) - 1) | ((rows == 0) & whole)
    covers = (np.isfinite(own) & (own > 1) & (everything > 0) & (own >= everything * 0.999)).any(axis=1)
    bare = np.isnan(own).sum(axis=1) == table.shape[1] - 1
    found = sums(above) | sums(below) | sums(everything) | (outer & (bare | (covers & (len(batch) > 3))))
    found |= outer & ((own == everything) & (own > 1)).any(axis=1)
    ordinary = {named[row] for row in rows[~found].tolist()}
    return [row for row in rows[found].tolist() if named[row] not in ordinary]


def _named(batch: Batch, anywhere: bool) -> dict[int, str]:
    """The rows that are called a total, each with its word."""
    named: dict[int, str] = {}
    texts = [c for c in batch.columns.values() if c.type == pa.string() or pa.types.is_dictionary(c.type)]
    for column in texts[:_LABEL_COLUMNS]:
        ends = (column[row].as_py() or "" for row in (0, len(batch) - 1))
        if any(_TOTAL.fullmatch(cell.strip()) for cell in ends) or (anywhere and _mentions_total(column)):
            cells, codes = values.distinct(column)
            matched = np.array([bool(cell and _TOTAL.fullmatch(cell.strip())) for cell in cells])
            named |= {row: cells[codes[row]] for row in np.flatnonzero(matched[codes]).tolist()}
    return {row: word for row, word in named.items() if row not in batch.broken}


def _mentions_total(column: pa.Array) -> bool:
    column = column.dictionary if pa.types.is_dictionary(column.type) else column
    start, stop = values_of(column, np.int32, 1)[[0, -1]].tolist()
    return stop > start and b"total" in column.buffers()[2][start:stop].to_pybytes().lower()
