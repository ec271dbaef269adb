import numpy as np
import pytest

from clickwise import em

NAME = "<b>a & b</b>"


def fits():
    rng = np.random.default_rng(0)
    item, views = np.arange(90) // 3, rng.integers(0, 300, 90)
    table = {
        "item": [f"{NAME}{i}" for i in item],
        "kind": [f"{NAME}{i % 2}" for i in item],
        "position": ["top", "side", "foot"] * 30,
        "views": views,
        "clicks": rng.binomial(views, rng.beta(3, 20, 30)[item] / np.tile([1, 2, 3], 30)),
    }
    counts = {"trials": "views", "successes": "clicks"}
    clicked = np.sort(rng.uniform(0, 10, 900))
    converted = np.where(
        rng.random(900) < 0.2 + 0.4 * (item % 2).repeat(10), clicked + rng.exponential(1, 900), np.nan
    )
    log = {"kind": np.repeat(table["kind"], 10), "clicked": clicked, "converted": converted}
    return {
        "delay": lambda: em.delay(log, time="clicked", converted_at="converted", cutoff=10),
        "coins": lambda: em.coins(table, known="kind", trace=True, **counts),
        "priors": lambda: em.priors(table, by="kind", components=2, restarts=1, **counts),
        "position": lambda: em.position(table, item="item", test=table, **counts),
    }


@pytest.mark.parametrize("model", fits())
def test_every_chart_is_drawn_and_names_stay_text(model, open_page, tmp_path):
    page = fits()[model]().report()
    page.save(tmp_path / "page.html")
    tab = open_page(tmp_path / "page.html", 1280)
    assert tab.locator("figure svg, figure canvas").count() >= len(page.charts) >= 3
    assert NAME in tab.content().replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    assert not tab.locator("main b").count()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "fit",
    [
        lambda: em.fit_coins([0], [4], components=1),
        lambda: em.fit_priors([0, 0], [4, 0]),
        lambda: em.fit_priors([3], [10]),
        lambda: em.fit_position(["a"], [1], [1]),
        lambda: em.fit_position(["a", "a"], [1, 2], [0, 1]),
    ],
)
def test_the_smallest_fits_have_pages(fit):
    assert "nan" not in fit().report().lead
