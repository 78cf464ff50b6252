import pytest

from galvan import Database


@pytest.fixture
def database(engine, tmp_path):
    with Database(tmp_path / "data", engine) as database:
        yield database
