from pathlib import Path


def test_simulation_page(cli, open_page):
    options = ["--rates", "0,0.5,0.4x12", "--rounds", 2000, "--runs", 5, "--policy", "default,ucb1"]
    assert cli("simulate", *options, "--report", "page.html").code == 0
    tab = open_page(Path("page.html").resolve())
    assert tab.locator("figure svg.marks").count() == 6
    assert "Lai-Robbins" in tab.inner_text("main")


def test_allocation_page_keeps_headlines_as_text(cli, open_page):
    Path("counts.csv").write_text("headline,views,clicks\n<img src=x>,1000,30\n</script> & more,1000,20\n")
    assert cli("allocate", "counts.csv", "--report", "page.html").code == 0
    tab = open_page(Path("page.html").resolve())
    assert tab.locator("figure svg.marks").count() == 2 and tab.locator("img").count() == 0
    assert '"<img src=x>" leads' in tab.inner_text(".lead")
