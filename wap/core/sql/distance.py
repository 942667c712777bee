"""How far apart two texts are, as Spark's levenshtein counts it."""


def edit_distance(one: str, other: str) -> int:
    """In code points. Myers' method, which keeps a column of the usual table in the bits of two numbers."""
    if not one:
        return len(other)
    places: dict[str, int] = {}
    for position, character in enumerate(one):
        places[character] = places.get(character, 0) | 1 << position
    every, last = (1 << len(one)) - 1, 1 << len(one) - 1
    rises, falls, distance = every, 0, len(one)
    for character in other:
        equal = places.get(character, 0)
        level = (((equal & rises) + rises) ^ rises) | equal | falls
        up, down = falls | ~(level | rises), rises & level
        distance += bool(up & last) - bool(down & last)
        up = up << 1 | 1
        rises, falls = (down << 1 | ~(level | up)) & every, up & level & every
    return distance
