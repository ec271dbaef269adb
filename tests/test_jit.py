import os
import subprocess
import sys

import clickwise as cw
from clickwise import jit

WORK = """
import clickwise as cw
from clickwise.learners import loop, table
log = cw.sample_log(2000).table
for alpha in (1, 0.5):
    model = cw.train(log, label="click", alpha=alpha)
    model.predict(log)
    row = log.to_pylist()[0]
    model.predict_one(row), model.learn_one(row, 1)
print(len(loop.sweep.signatures), len(table.take_slots.signatures))
"""
SMALL = "from clickwise.evaluation.metrics import exact_metrics; print(exact_metrics([0.1, 0.9], [0, 1]).auc)"


def run(code, **environment):
    environment = {name: value for name, value in {**os.environ, **environment}.items() if value is not None}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )


def test_a_second_process_compiles_nothing_and_each_kernel_has_one_form():
    run(WORK)
    second = run(WORK)
    assert "Compiling" not in second.stderr
    assert second.stdout.split() == ["1", "1"]


def test_a_first_run_says_that_it_compiles_and_needs_no_home(tmp_path):
    (tmp_path / "file").touch()
    homeless = {
        "HOME": str(tmp_path / "file"),
        "XDG_CACHE_HOME": None,
        "CLICKWISE_CACHE": None,
        "TMPDIR": str(tmp_path),
    }
    first, second = run(SMALL, **homeless), run(SMALL, **homeless)
    assert ("Compiling" in first.stderr, "Compiling" in second.stderr) == (True, False)
    assert first.stdout == second.stdout == "1.0\n"


def test_a_cache_that_others_can_write_is_not_used(tmp_path):
    shared = tmp_path / f"clickwise-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    done = run(SMALL, CLICKWISE_CACHE=str(shared), TMPDIR=str(tmp_path))
    assert "every run compiles" in done.stderr
    assert not list(shared.iterdir())


def test_an_edit_to_an_imported_module_renames_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_PACKAGE", tmp_path)
    (tmp_path / "top.py").write_text(f"from {cw.__name__} import middle\n")
    (tmp_path / "middle.py").write_text(f"from {cw.__name__}.bottom import (\n    RATE,\n)\n")
    names = []
    for rate in (1, 2):
        (tmp_path / "bottom.py").write_text(f"RATE = {rate}\n")
        jit._source.cache_clear()
        names.append(jit._digest.__wrapped__(tmp_path / "top.py"))
    assert names[0] != names[1]
