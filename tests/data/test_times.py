import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import read, small_blocks

from clickwise.data.source import open_source
from clickwise.data.times import SPELLED, detect_style, parse_duration, parse_moment
from clickwise.errors import InputError

SPELLINGS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.000Z",
    "%Y-%m-%d %H:%M:%S UTC",
    "%Y/%m/%d %H:%M:%S",
    "%Y%m%dT%H%M%SZ",
    "%d.%m.%Y %H:%M:%S",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%y %I:%M:%S %p",
    "%d-%b-%y %H:%M:%S",
    "%B %d, %Y at %I:%M:%S %p",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%a %b %d %H:%M:%S +0000 %Y",
    "%d/%b/%Y:%H:%M:%S +0000",
    "%Y年%m月%d日 %H:%M:%S",
    "%Y%m%d%H%M%S",
]
MOMENTS = st.datetimes(datetime.datetime(1991, 1, 1), datetime.datetime(2059, 1, 1))


def seconds(values, name="time", **options):
    batch = read({name: values}, **options)
    style = detect_style(batch, name)
    return None if style is None else batch.times(name, style).tolist()


@given(st.lists(MOMENTS, max_size=5))
def test_agrees_with_datetime(moments):
    moments = [
        m.replace(microsecond=0, tzinfo=datetime.UTC) for m in [*moments, datetime.datetime(2024, 2, 29)]
    ]
    for spelling in SPELLINGS:
        assert seconds([m.strftime(spelling) for m in moments]) == [m.timestamp() for m in moments], spelling


def test_zones_and_fractions():
    written = ["1970-01-02T01:30:00+01:30", "1970-01-01 19:00-0500", "1970-01-02 00:00:00.25+00"]
    assert seconds(written) == [86400, 86400, 86400.25]


def test_numbers_are_times_only_under_a_telling_name():
    assert seconds([14102100, 14102123], "hour") == [1413849600, 1413932400]
    assert seconds([20141021], "event_date") == [1413849600]
    for scale in (1, 10**3, 10**6, 10**9):
        assert seconds([1413849600 * scale], "createdAt") == [1413849600]
    assert seconds([1413849600], "user") is None
    assert seconds([1413849600], "update_id") is None
    assert seconds([41933, 41933.025], "date") == [1413849600, 1413851760]
    assert seconds([41933], "load_time") is None
    assert seconds([0, 9, 23], "hour") is None


@pytest.mark.parametrize(
    "text", ["12:30", "1.2.3", "10.0.0.1", "2023-02-29", "555-123-4567", "May", "10.15.7"]
)
def test_what_is_no_time(text):
    assert seconds([text] * 3) is None


def test_day_or_month_is_not_guessed():
    with pytest.raises(InputError, match=r"row 2.*'01/02/1970'.*--day-first or --month-first"):
        seconds(["01/01/1970", "01/02/1970"])
    assert seconds(["01/02/1970"], day_first=True) == [31 * 86400]
    assert seconds(["01/02/1970"], day_first=False) == [86400]
    assert seconds(["01/02/1970", "01/13/1970"]) == [86400, 12 * 86400]


def test_a_file_shows_an_order_that_the_model_never_saw(write):
    source = open_source(write("date\n13/01/1970\n" + "02/01/1970\n" * 5))
    with small_blocks(24):
        assert [t for ts in source.stream(lambda b: b.times("date", SPELLED)) for t in ts] == [12 * 86400] + [
            86400
        ] * 5


def test_a_damaged_time_is_named():
    with pytest.raises(InputError, match=r"row 21.*'soon' is not a time"):
        seconds(["2024-01-01"] * 20 + ["soon"])


def test_typed_durations_and_moments():
    assert list(map(parse_duration, ["7d", "1h30m", "90", "1.5 days"])) == [604800, 5400, 90, 129600]
    assert set(map(parse_moment, ["2014-10-21", "14102100", 1413849600, datetime.date(2014, 10, 21)])) == {
        1413849600
    }
    for parse, text in ((parse_duration, "-1d"), (parse_duration, "1mo"), (parse_moment, "01/02/2024")):
        with pytest.raises(InputError):
            parse(text)


def test_a_serial_day_saved_with_five_decimals_keeps_its_hour():
    batch = open_source({"date": [f"{45_355 + hour / 24:.5f}" for hour in range(24)]}).read()
    assert (batch.times("date", detect_style(batch, "date")) % 86_400).tolist() == list(
        range(0, 86_400, 3600)
    )
