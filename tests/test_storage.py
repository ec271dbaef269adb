import numpy as np
import pytest

from clickwise import InputError, storage

ARRAYS = {
    "a": np.arange(6, dtype=np.float32).reshape(3, 2),
    "b": np.arange(3, dtype=np.uint64),
    "none": np.empty(0),
}


@pytest.fixture
def path(tmp_path):
    storage.save(tmp_path / "m.cw", "model", {"name": "é", "values": [1, 2.5]}, ARRAYS)
    return tmp_path / "m.cw"


def test_what_is_saved_comes_back_and_always_as_the_same_bytes(path):
    stored, first = storage.load(path, "model"), path.read_bytes()
    assert stored.meta == {"name": "é", "values": [1, 2.5]}
    assert all(np.array_equal(stored.arrays[name], array) for name, array in ARRAYS.items())
    storage.save(path, "model", stored.meta, dict(reversed(stored.arrays.items())))
    assert path.read_bytes() == first


def test_any_changed_byte_and_any_cut_is_refused(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match="damaged"):
                storage.load(path)


def test_a_later_format_and_another_kind_are_refused(path, monkeypatch):
    with pytest.raises(InputError, match="holds a model, not a bandit"):
        storage.load(path, "bandit")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
        storage.save(path, "model", {}, ARRAYS)
    with pytest.raises(InputError, match="later clickwise"):
        storage.load(path)


def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(path):
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), storage.atomic(path) as partial:
        partial.write_bytes(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_replacing_a_file_keeps_its_permissions_and_a_link_to_it(path):
    path.chmod(0o600)
    link = path.with_name("latest.cw")
    link.symlink_to(path)
    storage.save(link, "model", {"new": True}, {})
    assert storage.load(path).meta == {"new": True}
    assert path.stat().st_mode & 0o777 == 0o600
