"""Data that has none of a model's columns, in a format where any one of them may be absent."""

import itertools
from collections.abc import Iterable

from clickwise.data.batch import Batch
from clickwise.data.source import Source
from clickwise.errors import InputError, notice
from clickwise.features.schema import Schema

NAMED = 5


def none_of_the_columns(what: str, schema: Schema, found: Iterable[str]) -> str:
    wanted, found = (", ".join(map(repr, itertools.islice(n, NAMED))) for n in (schema.column_names, found))
    return f"{what} has none of the model's columns (such as {wanted}), but {found}"


class Strangers:
    """Refuses such a file at the end of a pass. In dicts an absent key is a missing value, so they get a notice."""

    def __init__(self, source: Source, schema: Schema, wary: bool) -> None:
        self._source, self._schema, self._rows = source, schema, False
        self._known = not (wary and source.open_ended and schema.columns) or schema.has_others
        self._known = self._known or any(map(source.has, schema.column_names))

    def see(self, batch: Batch) -> None:
        self._rows = True
        if not self._known and any(
            batch.column(n).null_count < len(batch) for n in self._schema.column_names
        ):
            self._known = True

    def tell(self) -> None:
        if self._known or not self._rows:
            return
        source, schema = self._source, self._schema
        if found := [
            name for name in source.columns if not (name in source.roles or schema.passes_over(name))
        ]:
            message = none_of_the_columns(source.name, schema, found)
            if source.paths:
                raise InputError(f"{message}; name them as in training")
            notice(f"{message}.")
