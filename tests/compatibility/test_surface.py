"""A program written against a release keeps working. Never delete a line of surface.txt."""

from tests.compatibility import surface

PINNED = set(surface.PINNED.read_text().splitlines())


def test_nothing_public_has_gone_and_every_name_flag_and_route_is_pinned(http):
    outer = {*surface.flags(), *surface.routes(http.get("/openapi.json").json())}
    assert sorted(PINNED - outer - set(surface.python())) == []
    new = {*outer, *surface.python(lambda pattern: False)} - PINNED
    assert sorted(new) == [], "to pin them: python -m tests.compatibility.surface"
