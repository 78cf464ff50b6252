from galvan.api.responses import format_ranges


def test_the_list_of_truncated_inputs_fits_in_a_header():
    assert format_ranges([0, 1, 2, 7, 9, 10]) == "0-2,7,9-10"
    even_numbers = format_ranges(list(range(0, 2048, 2)))
    assert len(even_numbers) < 2010
    assert even_numbers.endswith(",...")
