import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from clickwise.cli.app import run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets."""
    folder = os.environ.get("CLICKWISE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set CLICKWISE_DATA to the folder of public data sets")
    return Path(folder).resolve()


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd, caplog, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder. `err` includes the notices."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        caplog.clear()
        code = run([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return Outcome(code, out, "".join(f"{line}\n" for line in caplog.messages) + err)

    return call
