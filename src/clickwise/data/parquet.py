"""Parquet files."""

import contextlib
import functools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from clickwise.data.ahead import workers
from clickwise.data.arrow import batch_rows, flat_columns, flat_names
from clickwise.data.batch import Batch, located
from clickwise.data.blocks import Input
from clickwise.data.part import Part, Piece, Request
from clickwise.errors import InputError

# Arrow copies a dictionary for every batch, which only a small one repays.
_SMALL_DICTIONARY = 1 << 16


class Parquet(Part):
    def __init__(self, file: Input, request: Request) -> None:
        self.name, self.size = file.name, file.size
        self._file, self._path = file, file.seekable()
        with self._refusing(), pq.ParquetFile(self._path) as parquet:
            self._fields = flat_names(self.name, parquet.schema_arrow)
        self.columns = list(self._fields)

    def pieces(self, columns: list[str] | None, peek: bool) -> Iterator[Piece]:
        fields = list(
            dict.fromkeys(self._fields[name] for name in (self.columns if columns is None else columns))
        )
        with self._refusing(), pa.OSFile(self._path) as file:
            metadata, done = pq.read_metadata(file), 0
            with pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=_few_values(metadata),
                pre_buffer=False,
                buffer_size=1 << 16,
                page_checksum_verification=True,
            ) as parquet:
                for batch in parquet.iter_batches(
                    batch_rows(len(fields)), columns=fields, use_threads=workers() > 2
                ):
                    load = functools.partial(self._load, batch, done + 1)
                    done += len(batch)
                    yield Piece(
                        load,
                        done / max(metadata.num_rows, 1),
                        last=columns is None and done == metadata.num_rows,
                    )

    def _load(self, batch: pa.RecordBatch, row: int) -> Batch:
        return Batch(flat_columns(self.name, batch), len(batch), located(self.name, row, "row"))

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name} is cut short, damaged or not Parquet ({error})") from None


def _few_values(metadata: pq.FileMetaData) -> list[str]:
    """The text columns that the first row group stores with a small dictionary."""
    if not metadata.num_row_groups:
        return []
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    return [
        chunk.path_in_schema
        for index, chunk in enumerate(chunks)
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and chunk.data_page_offset - chunk.dictionary_page_offset < _SMALL_DICTIONARY
        and metadata.schema.column(index).name == chunk.path_in_schema
    ]


open_part = Parquet
