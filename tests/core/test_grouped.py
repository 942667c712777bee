import pytest

from wap.core.model.partition import grouped


@pytest.mark.parametrize(
    ("most_rows", "most_keys", "expected"),
    [
        (None, None, ["abcde"]),
        (10, None, ["ab", "c", "de"]),
        (None, 2, ["ab", "cd", "e"]),
        (40, 3, ["abc", "de"]),
    ],
)
def test_groups_keep_to_the_limits_and_the_order(most_rows, most_keys, expected):
    counts = {"a": 4, "b": 6, "c": 25, "d": 0, "e": 1}
    assert ["".join(group) for group in grouped(counts.items(), most_rows, most_keys)] == expected


def test_no_partitions_make_no_group():
    assert list(grouped([], 10)) == []
