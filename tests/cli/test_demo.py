from pathlib import Path

import pytest

from clickwise.cli.commands.demo import FILES


def test_the_tour_finds_the_truth_and_keeps_its_files(cli):
    found = cli("demo", "-o", "tour", "--json").json
    assert found["check"]["share_found"] > 0.8
    assert found["compare"]["winner"] == "crossed"
    assert found["uncover"]["rates"] == pytest.approx([0.797, 0.520], abs=1e-3)
    assert found["choose"]["regret"]["default"] < found["choose"]["regret"]["ucb1"]
    assert sorted(path.name for path in Path("tour").iterdir()) == sorted(FILES)
    assert "would replace it" in cli("demo", "-o", "tour").err
