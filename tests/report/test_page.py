import xml.etree.ElementTree as xml

import numpy as np
import pytest
from browsing import LAPTOP, PHONE

from clickwise import InputError
from clickwise.report.blocks import Figures, Table
from clickwise.report.charts import MOST_POINTS, Axis, Series, bars, intervals, lines, scatter
from clickwise.report.page import Page, Section

ODD = "</script><b>\\\"a\\'.[新"


def sample(name=ODD):
    x = np.arange(1.0, 31)
    series = [Series(name, x, x**0.5, x**0.4, x**0.6), Series("bound", x, np.log(x), style="dashed")]
    return Page(
        name,
        name,
        Section("", Figures({name: name, "Rows": np.int64(12345)})),
        Section(name, name, Table([name, "Rate"], [[name, 0.25], ["b", None]])),
        Section(
            "Charts",
            lines(name, series, Axis(name, log=True), name, name),
            scatter("Dots", [Series("a", x * 3600, 1 / x)], Axis("Hour", time=True), Axis("Rate", ".0%")),
            bars("Bars", [name, "same", "same"], [3, -1, np.nan], name),
            intervals("Ranges", [name, "b"], [1, 2], [0, 1], [2, 4], "Lift", reference=0),
        ),
    )


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_draws_offline_within_the_screen_and_keeps_text_as_text(open_page, tmp_path, width):
    sample().save(tmp_path / "page.html")
    tab = open_page(tmp_path / "page.html", width)
    assert tab.locator(".chart svg.marks").count() == 4
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert tab.title() == tab.inner_text("h1") == tab.inner_text("td") == ODD
    assert tab.locator("dd").all_inner_texts() == [ODD, "12,345"]
    assert {ODD, "same"} <= set(tab.locator(".chart").nth(2).locator("text").all_text_contents())
    tab.locator(".chart").nth(2).locator(".mark-rect path").first.hover()
    assert tab.locator("#vg-tooltip-element td").all_inner_texts()[1:] == [ODD, ODD, "3"]
    assert tab.locator("b").count() == 0


def test_saves_as_pictures_and_shows_in_notebooks(tmp_path):
    page = sample()
    page.save(tmp_path / "all.svg")
    assert {ODD, "Dots", "Bars", "Ranges", "bound"} <= set(
        xml.parse(tmp_path / "all.svg").getroot().itertext()
    )
    page.charts["Bars"].save(tmp_path / "bars.png")
    assert (tmp_path / "bars.png").read_bytes().startswith(b"\x89PNG")
    assert "Dots" in page.charts["Dots"]._repr_mimebundle_()["image/svg+xml"]
    assert xml.fromstring(page._repr_html_()).find("iframe").get("srcdoc").startswith("<!doctype html>")


def test_a_report_never_replaces_a_file_of_another_kind(tmp_path):
    with pytest.raises(InputError, match=r"\.html, \.png or \.svg"):
        sample().save(tmp_path / "log.csv")


def test_long_series_are_thinned_and_keep_their_ends():
    x = np.arange(10.0**6)
    rows = max(lines("", [Series("a", x, x)], "x", Axis("y", log=True)).spec["datasets"].values(), key=len)
    assert (len(rows), rows[0]["x"], rows[-1]["x"]) == (MOST_POINTS, 1, 999_999)


def test_a_page_draws_inside_a_notebook_cell(open_page, tmp_path):
    (tmp_path / "cell.html").write_text(sample()._repr_html_(), "utf-8-sig")
    frame = open_page(tmp_path / "cell.html").frame_locator("iframe")
    frame.locator("body[data-drawn]").wait_for(timeout=60_000)
    assert (frame.locator("h1").inner_text(), frame.locator("svg.marks").count()) == (ODD, 4)
