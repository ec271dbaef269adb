"""The account of the rows that `--skip-bad-rows` leaves out, and their side file."""

import collections
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clickwise.data.arrays import from_texts
from clickwise.data.batch import Fault
from clickwise.data.files import BAD_ROWS_SUFFIX
from clickwise.data.options import ReadOptions
from clickwise.errors import InputError, notice
from clickwise.storage import atomic, check_writable

_MOST = 0.9


class BadRows:
    """Counts each row once, however many passes reject it."""

    def __init__(self, options: ReadOptions, inputs: Sequence[str]) -> None:
        self.path, self.count = options.bad_rows, 0
        if self.path is None and options.skip_bad_rows and inputs:
            self.path = ("stdin" if inputs[0] == "-" else Path(inputs[0]).name) + BAD_ROWS_SUFFIX
        if self.path is not None:
            check_writable(self.path)
            if os.path.realpath(self.path) in map(os.path.realpath, inputs):
                raise InputError(f"--bad-rows {self.path} is one of the inputs; name another file")
        # A file that was asked for, or is left from an earlier run, must also show that no row was bad.
        self._stale = self.path is not None and (options.bad_rows is not None or Path(self.path).exists())
        self._told = 0
        self._first = ""
        self._seen: dict[str, bytearray] = collections.defaultdict(bytearray)  # a bit for each line
        self._spool = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
        self._spool.write(b"file,line,column,cause,text\n")
        weakref.finalize(self, self._spool.close)

    def add(self, faults: list[Fault]) -> None:
        if not (faults := sorted(filter(self._is_new, faults), key=lambda fault: fault.place.number)):
            return
        self._first = self._first or str(faults[0])
        self.count += len(faults)
        if self.path is not None:
            from clickwise.data.writer import csv_rows

            table = {
                "file": from_texts([fault.place.file for fault in faults]),
                "line": np.array([fault.place.number for fault in faults]),
                "column": from_texts([fault.column for fault in faults]),
                "cause": from_texts([fault.cause for fault in faults]),
                "text": from_texts([fault.place.text() if fault.place.text else None for fault in faults]),
            }
            self._spool.write(csv_rows(table, ","))

    def settle(self, bad: int, rows: int) -> None:
        """At the end of a pass, write the side file and tell the user. Nearly all bad is a failure."""
        where = ""
        if (self.count > self._told or self._stale) and self.path is not None:
            self._stale = False
            with atomic(self.path) as partial, partial.open("wb") as file:
                self._spool.seek(0)
                shutil.copyfileobj(self._spool, file)
            where = f" They are listed in {self.path}."
        if bad and bad >= _MOST * rows:
            raise InputError(
                f"{bad:,} of {rows:,} rows are bad, too many to skip.{where} The first: {self._first}"
            )
        if self.count > self._told:
            notice(f"Skipped {self.count:,} bad row{'s' * (self.count > 1)}.{where} The first: {self._first}")
        self._told = self.count

    def _is_new(self, fault: Fault) -> bool:
        seen, (index, bit) = self._seen[fault.place.file], divmod(fault.place.number, 8)
        seen.extend(bytes(max(index + 1 - len(seen), 0)))
        new = not seen[index] >> bit & 1
        seen[index] |= 1 << bit
        return new
