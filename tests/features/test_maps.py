import random

import numpy as np
import pyarrow as pa
import pytest
from sparse_reference import libsvm_line, vw_line

from clickwise import InputError
from clickwise.data.batch import Batch
from clickwise.data.source import open_source
from clickwise.features import maps
from clickwise.features.encoder import Encoder
from clickwise.features.schema import Column, Schema


def encoder_of(*names):
    return Encoder(Schema(tuple(Column(name, "sparse") for name in names)))


@pytest.mark.parametrize(("name", "make_line"), [("a.vw", vw_line), ("a.svm", libsvm_line)])
def test_the_quick_way_gives_the_rows_of_the_general_way(name, make_line, tmp_path, monkeypatch):
    rng = random.Random(0)
    (tmp_path / name).write_text("\n".join(make_line(rng) for _ in range(300)))
    batch = open_source(tmp_path / name).read().slice(7, 250)
    encoder = encoder_of("absent", *(name for name in batch.names if not name.startswith(":")))
    quick = maps.encode(batch, encoder.bags)
    monkeypatch.setattr(maps, "encode", lambda *_: None)
    assert len(quick.keys) > 1000
    np.testing.assert_equal(quick[:4], encoder.encode(batch)[:4])


def test_unusual_maps_are_still_normalised_or_refused():
    def encode(*rows):
        cells = pa.array(rows, pa.map_(pa.string(), pa.float32()))
        return encoder_of("a").encode(Batch({"a": cells}, len(rows)))

    assert len(set(encode([("é", 1)], [("e\u0301", 1)]).keys)) == 1
    assert encode(None, [("a", 2)]).offsets.tolist() == [0, 0, 1]
    with pytest.raises(InputError, match=r"row 2.*infinite"):
        encode([], [("a", np.inf)])
