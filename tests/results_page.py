"""A small shop, on which each surface tries the options of a results page."""

FILLER = "the river bank in paris. " * 16
DOCUMENTS = [
    {"id": "pets/1", "title": "Red", "text": "🙂 red cats sat", "metadata": {"shop": "a", "n": 3}},
    {
        "id": "pets/2",
        "title": "Blue",
        "text": "blue cat, red mat",
        "metadata": {"shop": "a", "n": 1},
    },
    {"id": "pets/3", "text": "green cat", "metadata": {"shop": "7", "n": 2, "tags": ["x", "y"]}},
    {"id": "town/1", "text": f"{FILLER}🙂 <b>zebra</b>", "metadata": {"shop": 7, "tags": ["x"]}},
]


def store_shop(http, name="shop"):
    url = f"/v1/collections/{name}"
    http.put(url, json={"chunking": False}).raise_for_status()
    http.post(f"{url}/documents", json={"documents": DOCUMENTS}).raise_for_status()
    return url
