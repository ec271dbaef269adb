import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write text or bytes to a file in an empty working folder, and return its relative path."""
    monkeypatch.chdir(tmp_path)

    def call(content, name="log.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return call
