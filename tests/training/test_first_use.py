"""Small, odd and ordinary data, under default settings."""

import numpy as np
import pandas as pd
import pytest

import clickwise as cw


def log(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    site, x = rng.integers(0, 8, rows), rng.random(rows)
    click = rng.random(rows) < 1 / (1 + np.exp(3 - site / 3 - 2 * x))
    return pd.DataFrame({"site": [f"s{i}" for i in site], "x": x, "click": click.astype(int)})


@pytest.mark.parametrize("order", ["auto", "shuffle"])
def test_minus_one_is_a_negative_in_a_file_of_one_batch(tmp_path, order):
    rows = log()
    rows.assign(click=2 * rows.click - 1).to_csv(tmp_path / "signs.csv", index=False)
    rows.to_csv(tmp_path / "bits.csv", index=False)
    signs, bits = (
        cw.train(tmp_path / name, label="click", order=order) for name in ("signs.csv", "bits.csv")
    )
    assert np.array_equal(signs.predict(rows), bits.predict(rows))
