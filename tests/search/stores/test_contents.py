"""The contract of `Store.read_all`."""

from concurrent.futures import ThreadPoolExecutor

from numpy.testing import assert_array_equal

from tests.search.stores.entries import direction, embed, entry


def test_it_gives_one_state_while_writers_go_on(store):
    ids = [str(number) for number in range(600)]
    store.upsert([entry(id_, "10 20", source="/a") for id_ in ids], embed)

    def write():
        store.upsert([entry("598", "changed"), entry("new", "30")], embed)
        store.delete(["599"])
        store.patch("597", {"late": True})

    with store.read_all() as contents, ThreadPoolExecutor(1) as pool:
        pool.submit(write).result(30)
        loaded = list(contents.documents)
    assert contents.count == 600
    assert [source.name for source in contents.sources] == ["/a"]
    assert [document.id for document, _ in loaded] == ids
    for document, passages in loaded:
        assert (document.text, document.metadata) == ("10 20", b"{}")
        assert passages.spans == [(0, 2), (3, 5)]
    assert_array_equal(loaded[-1][1].vectors, [direction(10), direction(20)])
