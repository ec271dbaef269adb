"""FM and FFM as users meet them."""

import numpy as np
import pandas as pd
import pytest

import clickwise as cw

BOTH = pytest.mark.parametrize("name", ["fm", "ffm"])
FIXED = {"alpha": 0.1, "beta": 1, "l1": 0, "l2": 1, "factor_alpha": 0.3}


def planted(size, seed=0):
    """Three columns whose values have hidden vectors of length 2, and each row's true log-odds."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(25, size=(3, size))
    a, b, c = (rng.normal(0, 0.7, (25, 2))[column] for column in ids)
    margin = (a * b + a * c + b * c).sum(axis=1) - 1
    columns = {name: [f"{name}{i}" for i in column] for name, column in zip("abc", ids, strict=True)}
    return pd.DataFrame({**columns, "click": rng.random(size) < 1 / (1 + np.exp(-margin))}), margin


@BOTH
def test_defaults_close_most_of_the_gap_to_the_truth(name):
    frame, margin = planted(60_000)
    train, test, margin = frame[:48_000], frame[48_000:], margin[48_000:]
    truth = np.mean(np.logaddexp(0, margin) - test.click * margin)
    linear, ours = (cw.train(train, "click", learner=each).evaluate(test).log_loss for each in ("ftrl", name))
    assert (linear - ours) / (linear - truth) > 0.8


def test_tuning_looks_past_a_rate_that_only_adds_noise():
    rng = np.random.default_rng(1)
    ids = rng.integers(40, size=(5, 100_000))
    vectors = np.array([rng.normal(0, 0.43, (40, 3))[column] for column in ids])
    margin = (vectors.sum(axis=0) ** 2 - (vectors**2).sum(axis=0)).sum(axis=1) / 2 - 4.5
    frame = pd.DataFrame(ids.T).add_prefix("c").assign(click=rng.random(100_000) < 1 / (1 + np.exp(-margin)))
    assert cw.train(frame, "click", learner="ffm", categorical="c0,c1,c2,c3,c4").settings.factor_alpha >= 0.2


@BOTH
def test_defaults_do_no_harm_on_real_clicks(name, shared_data):
    frame = pd.read_csv(shared_data / "avazu.csv").drop(columns="id")
    train, test = frame[: len(frame) * 4 // 5], frame[len(frame) * 4 // 5 :]
    linear, ours = (cw.train(train, "click", learner=each).evaluate(test).log_loss for each in ("ftrl", name))
    assert ours < 1.005 * linear


@BOTH
def test_single_rows_equal_a_batch_while_columns_arrive(name):
    frame, rng = planted(1500)[0], np.random.default_rng(0)
    rows = frame.to_dict("records")
    for number, row in enumerate(rows):
        if number >= 100:
            row["tags"] = [f"t{tag}" for tag in rng.integers(2000, size=3)]
        if number >= 300:
            row["late"] = f"l{rng.integers(4)}"
    options = {"label": "click", "learner": name, "cross": ["a:b"], "factor_after": 2, "factors": 3}
    single, batch = cw.Model(**options), cw.Model(**options)
    found = []
    for row in rows:
        foreseen = single.predict_one(row)
        found.append(single.learn_one(row, row["click"]))
        assert found[-1] == pytest.approx(foreseen, abs=1e-12)
    assert batch.learn(rows) == pytest.approx(found, abs=1e-12)
    assert single.learner.coordinates.pool.columns == 5
    assert np.array_equal(single.predict(rows), batch.predict(rows))
    assert sum(single.explain(rows[-1]).values()) == pytest.approx(single.margins(rows[-1:])[0])


@BOTH
def test_resuming_from_the_command_line_equals_not_stopping(name, cli):
    frame = planted(3000)[0]
    for path, part in {"all.csv": frame, "one.csv": frame[:1700], "two.csv": frame[1700:]}.items():
        part.to_csv(path, index=False)
    options = ["--label", "click", "--learner", name, "--factors", 5, "--negative-rate", 0.5, "--json"]
    options += [part for key, value in FIXED.items() for part in (f"--{key.replace('_', '-')}", value)]
    assert cli("train", "all.csv", *options, "-o", "all.cw").json["rows"] == 3000
    assert cli("train", "one.csv", *options, "-o", "one.cw").code == 0
    assert cli("train", "two.csv", *options, "--resume", "one.cw", "-o", "two.cw").code == 0
    whole, resumed = (cw.load(path).learner.state()[1] for path in ("all.cw", "two.cw"))
    assert all(whole[key].tobytes() == resumed[key].tobytes() for key in whole)
    assert "--factors 5" in cli("train", "two.csv", "--resume", "one.cw", "--factors", 6, "-o", "x.cw").err


def test_namespaces_are_fields(tmp_path):
    frame, path = planted(20_000)[0], tmp_path / "log.vw"
    path.write_text(
        "".join(f"{2 * row.click - 1} |u {row.a} |v {row.b} |w {row.c}\n" for row in frame.itertuples())
    )
    model = cw.train(path, learner="ffm", **FIXED)
    assert model.learner.coordinates.vectors.plan.sides == 3
    assert model.metrics.log_loss < 0.95 * cw.train(path).metrics.log_loss


def test_a_real_value_of_any_size_interacts():
    rng = np.random.default_rng(0)
    kind, price = rng.integers(2, size=20_000), rng.normal(0, 1, 20_000)
    click = rng.random(20_000) < 1 / (1 + np.exp(-2 * price * (2 * kind - 1)))
    frame = pd.DataFrame({"kind": kind, "price": price * 5000, "click": click})
    model = cw.train(frame, "click", real="price", learner="fm", **FIXED | {"l1": 1e12})
    assert model.evaluate(frame).log_loss < 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": 4}, "add --learner fm or ffm"),
        ({"learner": "fm", "factors": 0}, "whole number from 1 to 256"),
        ({"learner": "fm", "factors": 2.5}, "whole number"),
        ({"learner": "fm", "factor_alpha": 0}, "above 0"),
        ({"learner": "fm", "min_count": 2}, "has no --min-count"),
        ({"learner": "ffm", "factors": 256, "max_memory": "1MB", "ignore": "x1*"}, "raise --max-memory"),
    ],
)
def test_refusals(options, message):
    frame = planted(200)[0].assign(**{f"x{i}": np.arange(200) % 3 for i in range(12)})
    with pytest.raises(cw.InputError, match=message):
        cw.train(frame, "click", **options)


@pytest.mark.parametrize("options", [{}, {"admit": "bloom:2", "learner": "fm"}, {"max_memory": "2MB"}])
def test_many_crosses_learn_alike_in_one_thread_and_in_two(options):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.zipf(1.5, (3000, 40)).astype(str))
        .add_prefix("c")
        .assign(click=rng.random(3000) < 0.3)
    )
    large, small = (cw.Model(label="click", cross=["*:*"], **options) for _ in range(2))
    expected = [small.learn(frame[start : start + 1000]) for start in range(0, 3000, 1000)]
    assert np.array_equal(large.learn(frame), np.concatenate(expected))
    assert np.array_equal(large.predict(frame), small.predict(frame))
