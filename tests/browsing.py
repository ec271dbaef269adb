"""The `open_page` fixture: pages in the system's Chromium, with no network.

Import both fixtures into a test module or its conftest: `from browsing import chromium, open_page`.
"""

import shutil
from pathlib import Path

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
LAPTOP, PHONE = 1280, 390


def launch(playwright):
    return playwright.chromium.launch(
        executable_path=next(filter(None, map(shutil.which, NAMES))), args=QUIET
    )


def visit(browser, path, problems, width=LAPTOP, **options):
    """Open a file and wait until it is drawn. Console errors and requests are added to `problems`."""
    tab = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
    tab.on("console", lambda message: message.type == "error" and problems.append(message.text))
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    tab.goto(Path(path).resolve().as_uri())
    if tab.locator(".chart").count() and not problems:
        tab.wait_for_selector("body[data-drawn]", timeout=60_000)
    return tab


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not any(map(shutil.which, NAMES)):
        pytest.skip("Chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        browser = launch(driver)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """`open_page(path, width)` gives a playwright page. Any console error or request fails the test."""
    problems, tabs = [], []

    def call(path, width=LAPTOP):
        tabs.append(visit(chromium, path, problems, width))
        assert not problems
        return tabs[-1]

    yield call
    for tab in tabs:
        tab.close()
    assert not problems
