"""The 30 expectations, as facts that each tool's runner states in its own terms. Real flights pass them all."""

NOT_NULL = {
    **dict.fromkeys(("id", "carrier", "flight", "origin", "dest", "time_hour"), 1),
    **dict.fromkeys(("dep_time", "arr_time", "tailnum"), 0.8),  # cancelled flights have none
}
RANGES = {
    "dep_time": (1, 2400),
    "sched_dep_time": (1, 2400),
    "arr_time": (1, 2400),
    "sched_arr_time": (1, 2400),
    "dep_delay": (-60, 1440),
    "arr_delay": (-120, 1440),
    "air_time": (10, 720),
    "hour": (0, 23),
}
SETS = {
    "origin": ["EWR", "JFK", "LGA"],
    "carrier": ["9E", "AA", "AS", "B6", "DL", "EV", "F9", "FL", "HA", "MQ", "OO", "UA", "US", "VX", "WN", "YV"],
}
REGEX = ("tailnum", "^[A-Z][0-9A-Z]+$")
LENGTHS = {"dest": (3, 3), "carrier": (2, 2)}
UNIQUE = "id"
AGGREGATES = {
    "mean": ("dep_delay", 0, 60),
    "stdev": ("arr_delay", 10, 120),
    "min": ("distance", 1, 500),
    "max": ("distance", 1000, 6000),
    "sum": ("air_time", 1, 10**12),
}
GREATER = ("sched_dep_time", "hour")
ROWS = (100, 10**9)


def expectations(suffix: str = "") -> list[tuple[str, dict]]:
    def on(column: str, **kwargs) -> dict:
        return {"column": column + suffix, **kwargs}

    def within(column: str, low: int, high: int) -> dict:
        return on(column, min_value=low, max_value=high)

    pair = {"column_A": GREATER[0] + suffix, "column_B": GREATER[1] + suffix}
    return [
        *(("expect_column_values_to_not_be_null", on(column, mostly=share)) for column, share in NOT_NULL.items()),
        *(("expect_column_values_to_be_between", within(column, *bounds)) for column, bounds in RANGES.items()),
        *(("expect_column_values_to_be_in_set", on(column, value_set=values)) for column, values in SETS.items()),
        ("expect_column_values_to_match_regex", on(REGEX[0], regex=REGEX[1])),
        *(("expect_column_value_lengths_to_be_between", within(column, *bounds)) for column, bounds in LENGTHS.items()),
        ("expect_column_values_to_be_unique", on(UNIQUE)),
        *((f"expect_column_{name}_to_be_between", within(*stated)) for name, stated in AGGREGATES.items()),
        ("expect_column_pair_values_a_to_be_greater_than_b", pair),
        ("expect_table_row_count_to_be_between", {"min_value": ROWS[0], "max_value": ROWS[1]}),
    ]
