import json
from pathlib import Path

import numpy as np
import pytest
from planted import shop_log

import clickwise as cw
from clickwise.features.signals import Registry

REGISTRY = """
models = ["models/*.cw"]
[signals.country]
status = "allowed"
[signals.site]
owner = "ads"
versions.1 = { status = "allowed" }
[signals.cost]
column = "price"
kind = "number"
status = "allowed"
[signals.device]
status = "allowed"
platforms = ["app"]
[signals.banner]
status = "testing"
[signals.noise]
status = "deprecated"
replacement = "banner"
"""
NEW_SITE = 'versions.1 = { status = "deprecated" }\nversions.2 = { status = "allowed" }'


@pytest.fixture
def train(cli):
    Path("signals.toml").write_text(REGISTRY)
    Path("models").mkdir()
    shop_log(3000).to_csv("log.csv", index=False)

    def call(name, *more, data="log.csv"):
        return cli(
            "train", data, "--label", "click", "--signals", "signals.toml", "-o", f"models/{name}.cw", *more
        )

    return call


def edit(old, new):
    Path("signals.toml").write_text(REGISTRY.replace(old, new))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--categorical", "when"], "'when': it is not in signals.toml"),
        (["--cross", "site:banner"], "banner@1 is in testing"),
        (["--cross", "site:noise"], "noise@1 is deprecated; move to banner"),
        (["--cross", "site:device", "--platform", "web"], "only for the platform app, not web"),
        (["--calibrate-by", "noise"], "noise@1 is deprecated"),
        (["--base", "other_model"], "'other_model': it is not in"),
    ],
)
def test_a_signal_that_is_not_allowed_fails_before_any_data_is_read(train, options, message):
    done = train("m", *options, data="absent.csv")
    assert done.code == 2 and message in done.err and "absent" not in done.err


def test_automatic_choices_draw_only_on_allowed_signals_and_the_model_records_them(train):
    assert "when, device, banner, noise" in train("m", "--cross", "*:*").err
    model = cw.load("models/m.cw")
    assert dict(model.schema.signals) == {"country": "country@1", "site": "site@1", "price": "cost@1"}
    alone = cw.train("log.csv", "click", ignore="when,device,banner,noise", cross="*:*")
    assert (model.predict("log.csv") == alone.predict("log.csv")).all()
    assert (
        "device" in cw.train("log.csv", "click", signals="signals.toml", platform="app").schema.column_names
    )
    compared = cw.compare("log.csv", "click", signals="signals.toml")
    assert {name for schema in compared.schemas for name in schema.column_names} == {
        "country",
        "site",
        "price",
    }


def test_an_experiment_may_add_a_signal_in_testing_but_not_a_deprecated_one(train):
    variants = {"tried": {"add": "banner", "cross": "banner:site"}}
    control, tried = cw.compare("log.csv", "click", signals="signals.toml", variants=variants).schemas
    assert set(tried.fields()) - set(control.fields()) == {"banner", "site:banner"}
    with pytest.raises(cw.InputError, match="deprecated"):
        cw.compare("absent.csv", "click", signals="signals.toml", variants={"a": {"add": "noise"}})


def test_a_governed_model_takes_in_no_namespace_that_comes_later(train):
    Path("signals.toml").write_text('[signals.a]\nstatus = "allowed"')
    Path("one.vw").write_text("1 |a x |b y\n-1 |a z\n")
    Path("two.vw").write_text("1 |a x |c y\n")
    model = cw.train("one.vw", signals="signals.toml")
    model.learn("two.vw")
    assert model.schema.column_names == ["a"]


def test_deprecating_a_version_lists_exactly_its_consumers_and_fails_ci(cli, train):
    train("old"), train("siteless", "--ignore", "site")
    assert cli("signals", "check").code == 0
    edit('versions.1 = { status = "allowed" }', NEW_SITE)
    assert cli("signals", "unused", "--json").json["unused"][0]["keep"] == "models/old.cw should move to it"
    train("new")
    (use,) = cli("signals", "consumers", "--json").json["consumers"]
    assert (use["model"], use["signal"], use["move_to"]) == ("models/old.cw", "site@1", "site@2")
    assert len(cli("signals", "consumers", "site", "--json").json["consumers"]) == 2
    done = cli("signals", "check")
    assert done.code == 1 and "models/old.cw" in done.out and "new.cw" not in done.out
    assert cli("signals", "check", "--models", "models/new.cw,models/siteless.cw").code == 0
    for refused in (
        cli("predict", "models/old.cw", "absent.csv", "--signals", "signals.toml"),
        train("next", "--resume", "models/old.cw", data="absent.csv"),
    ):
        assert refused.code == 2 and "site@1 is deprecated" in refused.err
    with pytest.raises(cw.InputError, match="deprecated"):
        cw.load("models/old.cw", signals="signals.toml")


def test_a_model_trained_without_the_registry_is_judged_by_its_columns(cli, train):
    cw.train("log.csv", "click", ignore="banner,device").save("models/free.cw")
    found = json.loads(cli("signals", "check", "--json").out)
    assert [(use["column"], use["status"]) for use in found["violations"]] == [
        ("when", "unknown"),
        ("noise", "deprecated"),
    ]


def test_unused_lists_what_has_no_consumer_and_never_guesses_without_models(cli, train):
    assert "no model file matches" in cli("signals", "unused").err
    train("m")
    found = {each["signal"]: each["keep"] for each in cli("signals", "unused", "--json").json["unused"]}
    assert found == {"device@1": None, "noise@1": None, "banner@1": "it is in testing"}
    edit('models = ["models/*.cw"]', "")
    assert cli("signals", "unused").code == 2


def test_each_planted_fault_fails_its_own_test(cli):
    log, random = shop_log(), np.random.default_rng(1)
    rows = len(log)
    log = log.assign(
        rare=np.where(random.random(rows) < 0.004, log.noise, None),
        row_id=[f"r{each}" for each in range(rows)],
        renamed=np.where(log.index < rows / 2, log.banner, log.banner + "_v2"),
        paid_at=np.where(log.click, "later", None),
        echo=np.where((random.random(rows) < 0.03) ^ log.click, "y", "n"),
        site_v2=log.site.str.upper(),
        price_v2=log.price.sample(frac=1, random_state=0).to_numpy(),
    )
    failures = {
        "banner@1": set(),
        "noise@1": {"gain"},
        "rare@1": {"coverage", "gain"},
        "row_id@1": {"cardinality", "gain"},
        "renamed@1": {"drift"},
        "paid_at@1": {"leakage"},
        "echo@1": {"leakage"},
    }
    lines = [f'signals.{name[:-2]}.status = "testing"' for name in failures]
    for name in ("site", "price"):
        lines.append(f'signals.{name}.versions.1.status = "allowed"')
        lines.append(f'signals.{name}.versions.2 = {{ status = "testing", column = "{name}_v2" }}')
    Path("signals.toml").write_text("\n".join(lines))
    verdicts = {v.signal: v for v in cw.check_signals(log, "click", signals="signals.toml")}
    failed = {name: {check.test for check in v.checks if not check.passed} for name, v in verdicts.items()}
    assert failed == failures | {"site@2": set(), "price@2": {"gain"}}
    assert verdicts["rare@1"].checks[0].value == log.rare.notna().mean()
    assert verdicts["row_id@1"].checks[1].value == pytest.approx(rows, rel=0.05)
    log.to_csv("log.csv", index=False)
    for signal, code in (("banner", 0), ("noise", 1)):
        assert cli("signals", "check", "log.csv", "--label", "click", "--signal", signal).code == code


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[signals.a]\nstatus = "alowed"', "signal 'a': unknown status 'alowed'; did you mean 'allowed'"),
        (
            '[signals.a]\nstatus = "allowed"\nplatform = "web"',
            "unknown key 'platform'; did you mean 'platforms'",
        ),
        ("[signals.a]", "give version 1 a status"),
        ('[signals.a.versions.new]\nstatus = "allowed"', "not a whole number"),
        ('[signals.a]\nstatus = "deprecated"\nreplacement = "a@2"', "unknown replacement"),
        ('signals.a.status = "allowed"\nsignals.b = {status = "allowed", column = "a"}', "both claim"),
        ('[signal.a]\nstatus = "allowed"', "did you mean 'signals'"),
    ],
)
def test_a_faulty_registry_is_refused_with_the_fix(tmp_path, toml, message):
    (tmp_path / "signals.toml").write_text(toml)
    with pytest.raises(cw.InputError, match=message):
        Registry.read(tmp_path / "signals.toml")


def test_a_column_that_is_added_later_is_vetted_and_recorded(train):
    train("m", "--ignore", "site")
    shop_log(3000, seed=1).to_csv("next.csv", index=False)
    assert "deprecated" in train("m", "--resume", "models/m.cw", "--add", "noise", data="next.csv").err
    assert train("m", "--resume", "models/m.cw", "--add", "site", data="next.csv").code == 0
    assert dict(cw.load("models/m.cw").schema.signals)["site"] == "site@1"
