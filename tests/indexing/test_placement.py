from galvan.data.readers import ReadOptions
from galvan.indexing.placement import place
from galvan.search.stores.records import KnownSource


def test_one_format_of_a_folder_from_the_first_release_holds_only_that_format(tmp_path):
    name = f"{tmp_path}#md"
    known = [KnownSource(name=name, path=name)]

    def source_of(file, **options):
        (tmp_path / file).write_text("cats")
        (placed,) = place([tmp_path / file], ReadOptions(**options), None, known)
        return placed.origin.name

    assert source_of("a.md") == name
    assert source_of("a.md", format="md") == name
    assert source_of("b.txt") == str(tmp_path / "b.txt")
