"""Rows sorted by a key in bounded memory: sorted runs go to a temporary file, and are merged as they are read."""

import functools
import itertools
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clickwise.data.arrays import from_numpy, values_of
from clickwise.data.arrow import batch_rows
from clickwise.data.batch import Batch, Place
from clickwise.data.join import join
from clickwise.data.part import Part, Piece
from clickwise.data.source import Source

RUN = 48 << 20  # bytes sorted at a time
PAGES = 96  # to a run; a merge holds a page or two of each
FAN = 96  # runs merged at a time
# Columns of our own: the key to sort by, and where the row came from.
KEY, FILE, LINE = "\0key", "\0file", "\0line"


class Page(NamedTuple):
    first: int  # its first key
    start: int
    size: int
    decimal: str
    plain_numbers: bool


class Spool:
    """Batches put by for later. The file is private and has no name, so it goes however the process ends."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.SpooledTemporaryFile(RUN), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, batch: Batch) -> Page:
        table, sink = (
            pa.RecordBatch.from_arrays([*batch.columns.values()], batch.names),
            pa.BufferOutputStream(),
        )
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_batch(table)
        first = int(_keys(batch)[0]) if KEY in batch.columns else 0
        with self._lock:
            try:
                start, size = self._file.seek(0, 2), self._file.write(sink.getvalue())
            except OSError as error:
                raise OSError(
                    f"cannot put rows by in {tempfile.gettempdir()} (set by TMPDIR): {error}"
                ) from error
        return Page(first, start, size, batch.decimal, batch.plain_numbers)

    def get(self, page: Page) -> Batch:
        with self._lock:
            self._file.seek(page.start)
            table = pa.ipc.open_stream(self._file.read(page.size)).read_next_batch()
        columns = dict(zip(table.schema.names, table.columns, strict=True))
        return Batch(columns, len(table), decimal=page.decimal, plain_numbers=page.plain_numbers)


def portable(batch: Batch) -> Batch:
    """The rows with their places as columns, holding on to nothing else of the block that they came from."""
    first, last = batch.locate(0).number, batch.locate(len(batch) - 1).number
    lines = np.arange(first, last + 1)
    if len(lines) != len(batch):
        lines = np.array([batch.locate(row).number for row in range(len(batch))])
    columns = {
        name: cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        for name, cells in batch.columns.items()
    }
    columns |= {FILE: from_numpy(np.full(len(batch), batch.part)), LINE: from_numpy(lines)}
    return Batch(columns, len(batch), decimal=batch.decimal, plain_numbers=batch.plain_numbers)


def sorted_source(source: Source, batches: Iterable[Batch], places: dict[int, Place]) -> Source:
    """`portable` batches of `source` in the order of their `KEY`. `places` has one of each file's."""
    part = _Sorted(source, batches, places)
    result = Source(source.name, [part], [{}], source.options)
    result.bad_rows = source.bad_rows
    return result


class _Sorted(Part):
    def __init__(self, source: Source, batches: Iterable[Batch], places: dict[int, Place]) -> None:
        self.name, self.columns, self.roles = source.name, source.columns, source.roles
        self.open_ended, self.exact_names = source.open_ended, bool(source.roles)
        self._spool, self._places = Spool(), places
        runs = [self._store([_in_order(join(some))]) for some in _gathered(batches)]
        while len(runs) > FAN:
            runs = [self._store(self._merged(runs[at : at + FAN])) for at in range(0, len(runs), FAN)]
        self._runs = runs

    def pieces(self, columns: list[str] | None, peek: bool) -> Iterator[Piece]:
        done, step = 0, batch_rows(len(self.columns))
        size = sum(page.size for run in self._runs for page in run)
        for batch in self._merged(self._runs):
            done += _bytes(batch)
            for start in range(0, len(batch), step):
                yield Piece(
                    functools.partial(self._placed, batch.slice(start, start + step)), min(done / size, 1)
                )

    def _placed(self, batch: Batch) -> Batch:
        files, lines = (values_of(batch.columns.pop(name), np.int64) for name in (FILE, LINE))
        del batch.columns[KEY]
        batch.locate = lambda row: self._places[files[row]]._replace(number=int(lines[row]))
        return batch

    def _store(self, batches: Iterable[Batch]) -> list[Page]:
        pages = []
        for batch in batches:
            step = max(len(batch) * RUN // PAGES // _bytes(batch), 1)
            pages += [
                self._spool.put(batch.slice(start, start + step)) for start in range(0, len(batch), step)
            ]
        return pages

    def _merged(self, runs: list[list[Page]]) -> Iterator[Batch]:
        """Read pages by their first keys. All that lies below the next page's first key is then at hand."""
        pages = sorted(itertools.chain(*runs))
        held: list[Batch] = []
        for at in range(0, len(pages), step := max(len(runs), PAGES // 8)):
            batch = join([*held, *map(self._spool.get, pages[at : at + step])])
            batch = _in_order(batch) if len(runs) > 1 else batch
            ready = len(batch)
            if at + step < len(pages):
                ready = int(np.searchsorted(_keys(batch), np.uint64(pages[at + step].first)))
            rest = batch.slice(ready, len(batch))
            held = [Batch(rest.columns, len(rest), decimal=rest.decimal, plain_numbers=rest.plain_numbers)]
            if ready:
                yield batch.slice(0, ready)


def _gathered(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    some, size = [], 0
    for batch in batches:
        some.append(batch)
        if (size := size + _bytes(batch)) >= RUN:
            yield some
            some, size = [], 0
    if some:
        yield some


def _keys(batch: Batch) -> np.ndarray:
    return values_of(batch.columns[KEY], np.uint64)


def _in_order(batch: Batch) -> Batch:
    return batch.take(np.argsort(_keys(batch), kind="stable"))


def _bytes(batch: Batch) -> int:
    return sum(cells.nbytes for cells in batch.columns.values())
