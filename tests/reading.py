"""Short ways to read, for the tests of `clickwise.data`."""

import contextlib
from unittest import mock

from clickwise.data.blocks import Input
from clickwise.data.options import ReadOptions
from clickwise.data.source import open_source


def read(data, **options):
    return open_source(data, ReadOptions(**options)).read()


def cells(batch, name):
    return batch.texts(name).to_pylist()


@contextlib.contextmanager
def small_blocks(size):
    blocks = Input.blocks
    with mock.patch.object(Input, "blocks", lambda file, _=None, **more: blocks(file, size, **more)):
        yield


def stream_cells(source, block=1 << 20):
    """Every row's raw cells."""
    with small_blocks(block):
        batches = list(source.stream(lambda batch: [column.to_pylist() for column in batch.columns.values()]))
    return [list(row) for columns in batches for row in zip(*columns, strict=True)]
