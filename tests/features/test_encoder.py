import datetime
import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise import InputError
from clickwise.data.source import open_source
from clickwise.features.encoder import Encoder
from clickwise.features.naming import Namer
from clickwise.features.schema import Column, Schema
from clickwise.model.one import OneRow, batch_of

EVERY_KIND = Schema(
    (
        Column("id", "category"),
        Column("tags", "list"),
        Column("price", "number", (0.1, 1.0, 10.0)),
        Column("count", "integer"),
        Column("when", "time", style=1),
        Column("title", "text"),
        Column("score", "real"),
    ),
    cross=("id:tags", "tags:tags", "id:score:when"),
)


def keys(cells, kind="category", **column):
    encoder = Encoder(Schema((Column("x", kind, **column),)))
    return encoder.encode(open_source(pa.table({"x": cells})).read()).keys.tolist()


def named(schema, row):
    encoder = Encoder(schema)
    batch = batch_of([row], encoder)
    rows, namer = encoder.encode(batch), Namer(encoder, batch)
    values = rows.values.tolist() or itertools.repeat(1.0)
    return {namer.name(0, int(f), int(k)): v for f, k, v in zip(rows.fields, rows.keys, values, strict=False)}


@given(st.integers(-(2**63), 2**63 - 1) | st.integers(-(10**9), 10**9))
def test_an_integer_has_the_key_of_its_digits(number):
    assert keys([number]) * 3 == keys([str(number), f" {number}\t", f"{number}.0"])
    if abs(number) < 2**53:
        assert keys([number]) == keys([float(number)])


def test_values_that_differ_stay_apart():
    values = ["a b", "a|b", "a:2", "12:30", "info", "nancy", "新闻", "a\nb", "a", "b", "ab", "A", "123", "0123", "+123",
              "9007199254740992", "9007199254740993", "1.10", "1.1", "1e3", "1000", "12e45678", "12e45679", "inf", "",
              "x" * 8, "x" * 9, "x" * 16, "x" * 17, "y" + "x" * 16,
              "true", "1", "false", "0", "-0.5", "0.5"]  # fmt: skip
    assert len(set(keys(values))) == len(values)
    assert len(set(keys([9007199254740992, 9007199254740993]))) == 2


@pytest.mark.parametrize(
    "same",
    [
        [None, "", " ", "NA", "n/a", "NULL", "NaN", "None", "<NA>", "\\N"],
        ["caf\u00e9 au lait", "cafe\u0301 au lait", "caf\u00e9\u00a0au lait"],
        ["true", "TRUE", "True"],
    ],
)
def test_spellings_of_one_value_share_a_key(same):
    assert len(set(keys(same))) == 1


def test_typed_values_have_the_keys_of_their_text():
    assert keys([True, False, None]) == keys(["true", "false", ""])
    assert keys([1.5, 1e-05, -0.25, np.nan]) == keys(["1.5", "1e-05", "-0.25", ""])


def test_every_layout_of_a_column_gives_the_same_keys():
    words = [None if i % 7 == 0 else f"value-{i % 300}"[i % 5 :] for i in range(1000)]
    plain = pa.array(words)
    for other in (plain.dictionary_encode(), plain.cast(pa.large_string()), plain.cast(pa.string_view())):
        assert keys(other) == keys(plain)
        assert keys(other.slice(131, 40)) == keys(plain)[131:171]


@given(st.lists(st.floats(-1e6, 1e6, width=32) | st.integers(0, 10**9), min_size=2, max_size=30))
def test_bins_are_those_of_a_sorted_search(numbers):
    edges = (-3.5, 0.0, 0.1, 2.0, 7.0, 1e4, 1e8)
    expected = np.searchsorted(np.float32(edges), np.float32(numbers), "right").tolist()
    found = keys([float(number) for number in numbers], "number", edges=edges)
    assert found == keys([repr(number) for number in numbers], "number", edges=edges)
    assert len(set(zip(found, expected, strict=True))) == len(set(found)) == len(set(expected))


def test_a_row_of_every_kind_by_name():
    row = {"id": 7, "tags": ["b", "a", "b", None], "price": 2.5, "count": 20, "when": "2024-03-09 23:59"}
    found = named(EVERY_KIND, row | {"title": "The cat, THE hat 新闻", "score": -0.5})
    assert found == {
        "id=7": 1, "price=[1, 10)": 1, "count=[20, 24)": 1, "count=20": 1, "hour(when)=23": 1, "weekday(when)=Sat": 1,
        "tags=b": 2, "tags=a": 1, "title=the": 2, "title=cat": 1, "title=hat": 1, "title=新": 1, "title=闻": 1,
        "score": -0.5, "id=7 & tags=b": 2, "id=7 & tags=a": 1, "tags=a & tags=b": 2,
        "id=7 & hour(when)=23 & score": -0.5, "id=7 & weekday(when)=Sat & score": -0.5,
    }  # fmt: skip


def test_missing_is_a_value_and_a_huge_real_is_an_indicator():
    schema = Schema(EVERY_KIND.columns)
    assert set(named(schema, {"id": None})) == {
        *(f"{name}=(missing)" for name in ("id", "price", "count", "hour(when)", "weekday(when)")),
        "score (missing)",
    }
    assert named(schema, {"score": 1e20})["score (too large)"] == 1


text = st.text(st.sampled_from("aB 1.0-é\u0301\u00a0ß新。😀"), max_size=40) | st.text(max_size=300)
scalar = st.none() | st.booleans() | st.integers() | st.floats(allow_infinity=False) | text
number = (
    st.none()
    | st.integers(-(10**18), 10**18)
    | st.floats(allow_infinity=False)
    | st.sampled_from(["1.5", "NA"])
)
moment = st.datetimes(
    datetime.datetime(1971, 1, 1), datetime.datetime(2200, 1, 1), timezones=st.none() | st.just(datetime.UTC)
)
any_row = st.fixed_dictionaries(
    {},
    optional={
        "id": scalar,
        "tags": st.lists(text | st.integers(-300, 70_000), max_size=20) | text,
        "price": number,
        "count": st.none() | st.integers(-(10**12), 10**12),
        "when": st.none() | moment | moment.map(str),
        "title": text,
        "score": number,
    },
)


@given(any_row)
def test_a_dict_is_encoded_as_its_batch_is(row):
    encoder = Encoder(EVERY_KIND)
    single, batched = OneRow(encoder).rows(row), encoder.encode(batch_of([row], encoder))
    assert single.keys.tolist() == batched.keys.tolist()
    assert single.fields.tolist() == batched.fields.tolist()
    assert (single.values == (batched.values if len(batched.values) else 1)).all()


def test_crosses_are_the_same_in_slices_and_whatever_the_order_of_a_list():
    rng = np.random.default_rng(0)
    tags = [rng.choice(50, rng.integers(0, 30), replace=False).tolist() for _ in range(5000)]
    encoder = Encoder(Schema(EVERY_KIND.columns[:2], cross=("*:*",)))
    forward, backward = (
        open_source(pa.table({"id": np.arange(5000) % 9, "tags": [row[::step] for row in tags]})).read()
        for step in (1, -1)
    )
    slices, whole = list(encoder.slices(encoder.uncrossed(forward))), encoder.encode(backward)
    assert len(slices) > 1
    assert np.diff(whole.offsets).tolist() == [1 + 2 * len(t) + len(t) * (len(t) - 1) // 2 for t in tags]
    assert (np.sort(np.concatenate([rows.keys for rows in slices])) == np.sort(whole.keys)).all()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"price": float("inf")}, "'price'.*infinite"),
        ({"price": "cheap"}, "'price'.*not a number"),
        ({"id": [1, 2]}, "'id'.*one value"),
        ({"when": "soon"}, "'when'"),
        ({"tags": list(range(3000))}, "crosses give one row more than"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(row, message):
    with pytest.raises(InputError, match=message):
        OneRow(Encoder(EVERY_KIND)).rows(row)
