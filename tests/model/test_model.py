"""The cases in which users of other tools get hurt."""

import numpy as np
import pandas as pd
import pytest

import clickwise as cw

FIXED = {"alpha": 0.2, "beta": 1, "l1": 0, "l2": 0}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    ad, price = rng.integers(120, 130, 3000), np.round(rng.lognormal(1, 1, 3000), 2)
    return pd.DataFrame(
        {"ad": ad, "price": price, "click": (rng.random(3000) < 0.1 + 0.3 * (ad % 2)).astype(int)}
    )


@pytest.mark.parametrize(
    ("no", "yes", "options"),
    [
        (-1, 1, {}),
        (False, True, {}),
        ("FALSE", "true", {}),
        ("No", "YES", {}),
        ("skip", "buy", {"positive": "buy"}),
    ],
)
def test_every_spelling_of_the_label_gives_the_same_model(frame, no, yes, options):
    spelled = cw.train(frame.assign(click=frame.click.map({0: no, 1: yes})), label="click", **options)
    plain = cw.train(frame, label="click")
    for model, labels in ((spelled, (no, yes)), (plain, (0, 1))):
        for label in labels:
            model.learn_one({"ad": 123, "price": 1.0}, label)
    assert (spelled.predict(frame) == plain.predict(frame)).all()


@pytest.mark.parametrize("wrong", [2, None])
def test_a_third_or_empty_label_is_named_with_its_row(frame, wrong):
    frame = frame.astype({"click": object})
    frame.loc[41, "click"] = wrong
    with pytest.raises(cw.InputError, match="row 42, column 'click'"):
        cw.train(frame, label="click")
    with pytest.raises(cw.InputError, match="not a label"):
        cw.Model().learn_one({"a": "b"}, wrong)


def test_awkward_titles_are_one_value_each_through_every_interface(tmp_path):
    titles = ["a b", "a|b", "a:2", "12:30", "info", "nancy", "新闻", "a\nb"]
    rng, rates = np.random.default_rng(1), np.linspace(0.1, 0.8, 8)
    shown = rng.integers(0, 8, 16_000)
    frame = pd.DataFrame({"title": np.array(titles)[shown], "click": rng.random(16_000) < rates[shown]})
    frame.to_csv(tmp_path / "log.csv", index=False)
    model = cw.train(tmp_path / "log.csv", label="click")
    assert model.learner.size().features == 8
    singly = [model.predict_one({"title": title}) for title in titles]
    assert singly == pytest.approx(rates, abs=0.05)
    assert model.predict(pd.DataFrame({"title": titles})) == pytest.approx(singly)


@pytest.mark.parametrize("options", [{}, {"real": "price"}])
def test_odd_prices(frame, options):
    model = cw.train(frame, label="click", **options)
    assert model.predict_one({"ad": 123, "price": np.nan}) == model.predict_one({"ad": 123})
    before = model.predict(frame)
    with pytest.raises(cw.InputError, match="infinite"):
        model.learn_one({"ad": 123, "price": np.inf}, 1)
    assert (model.predict(frame) == before).all()
    for price in (1e20, 1e-30, -1e300):
        model.learn_one({"ad": 123, "price": price}, 1)
    assert model.predict(frame) == pytest.approx(before, abs=0.05)


@pytest.mark.parametrize("copies", [1, 200])
def test_a_bad_row_late_in_the_input_changes_nothing(frame, copies):
    model = cw.train(frame, label="click")
    before, rows = model.predict(frame), model.metrics.rows
    more = pd.concat([frame] * copies + [frame[:1].assign(price=np.inf)])
    with pytest.raises(cw.InputError, match=f"row {len(more)}, column 'price'"):
        model.learn(more)
    assert (model.predict(frame) == before).all()
    assert model.metrics.rows == rows
    assert np.isnan(model.learn(more, skip_bad_rows=True)).tolist() == [False] * (len(more) - 1) + [True]


def test_an_id_is_the_same_as_text_or_as_a_float(frame):
    model = cw.train(frame, label="click")
    singly = [model.predict_one({"ad": ad, "price": 2}) for ad in (123, "123", 123.0, np.int32(123), "0123")]
    assert len(set(singly[:4])) == 1
    assert singly[4] != singly[0]
    for kind in (str, float, "category"):
        assert (model.predict(frame.astype({"ad": kind})) == model.predict(frame)).all()


def test_columns_may_come_in_any_order_but_none_may_lack(frame):
    model = cw.train(frame, label="click")
    shuffled = frame[["price", "ad"]].assign(extra="x").rename(columns={"ad": " AD"})
    assert (model.predict(shuffled) == model.predict(frame)).all()
    assert model.predict_one({"Ad": 123, "extra": 1}) == model.predict_one({"price": None, "ad": 123})
    with pytest.raises(cw.InputError, match="no column 'price'"):
        model.predict(frame[["ad"]])


def test_a_weight_counts_in_the_fit_and_in_the_metrics(frame):
    model = cw.train(frame.assign(w=np.where(frame.click, 3, 1)), label="click", weight="w")
    rate = 3 * frame.click.sum() / (len(frame) + 2 * frame.click.sum())
    assert model.metrics.observed_rate == pytest.approx(rate)
    assert model.predict(frame).mean() == pytest.approx(rate, abs=0.05)


def test_a_row_of_weight_zero_leaves_no_trace(frame):
    kept = frame.index % 3 > 0
    options = {"label": "click", "categorical": "price", **FIXED}
    zeroed, dropped = (
        cw.train(frame.assign(w=kept * 1), weight="w", **options),
        cw.train(frame[kept], **options),
    )
    assert (zeroed.predict(frame) == dropped.predict(frame)).all()
    assert zeroed.learner.size().features == dropped.learner.size().features


def test_influential_features_are_named_without_the_data(tmp_path):
    log = cw.sample_log(60_000)
    cw.train(log.table, label="click", cross="site_topic:ad_topic").save(tmp_path / "m.cw")
    weights = {feature.name: feature.weight for feature in cw.load(tmp_path / "m.cw").influential(1000)}
    assert weights["position=1"] > weights["position=4"] + 0.7
    assert weights["site_topic=news & ad_topic=news"] > 0.2
    assert len(weights) <= 1000


def test_a_notebook_shows_users_text_as_text(frame):
    page = cw.train(frame.assign(ad=np.where(frame.ad % 2, "<b>", "x")), label="click")._repr_html_()
    assert "ad=&lt;b&gt;" in page


def test_an_unknown_option_is_refused_with_the_nearest(frame):
    with pytest.raises(cw.InputError, match=r"'ignored'.*'ignore'"):
        cw.train(frame, label="click", ignored="ad")
    with pytest.raises(cw.InputError, match=r"cannot cross 'prize'.*'price'"):
        cw.train(frame, label="click", cross="ad:prize")
    with pytest.raises(cw.InputError, match="only a list crosses with itself"):
        cw.train(frame, label="click", cross="ad:ad")
