"""A program written against a release keeps working. Never delete a line of surface.txt."""

from tests.compatibility import surface

PINNED = set(surface.PINNED.read_text().splitlines())


def test_nothing_public_has_gone_and_every_name_flag_and_route_is_pinned(http):
    routes = surface.routes(http.get("/openapi.json").json())
    present = {*surface.python(), *surface.typescript(), *surface.flags(), *routes}
    assert sorted(PINNED - present) == [], "These were released, so they must stay."
    assert sorted(present - PINNED) == [], "To pin these: python -m tests.compatibility.surface"
