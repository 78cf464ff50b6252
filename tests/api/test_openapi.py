"""The OpenAPI document, and requests that are generated from it."""

from pathlib import Path

RELEASED_NAMES = Path(__file__).with_name("released_names.txt")


def test_the_released_schemas_and_operations_keep_their_names(http):
    """The TypeScript client exports all of these names, so never delete one from the file."""
    document = http.get("/openapi.json").json()
    names = {f"schema {name}" for name in document["components"]["schemas"]}
    for operations in document["paths"].values():
        names |= {f"operation {operation['operationId']}" for operation in operations.values()}
    assert set(RELEASED_NAMES.read_text().splitlines()) - names == set()
