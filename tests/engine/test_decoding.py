from galvan.engine.tasks.tag import decode_entities


def test_entities_in_the_bioes_scheme():
    tags = ["S-X", "I-X", "B-X", "E-X", "E-X", "O", "B-X", "I-Y"]
    expected = [("X", 0, 1), ("X", 1, 2), ("X", 2, 4), ("X", 4, 5), ("X", 6, 7), ("Y", 7, 8)]
    assert list(decode_entities(tags)) == expected
