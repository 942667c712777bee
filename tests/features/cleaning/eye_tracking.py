"""An eye-tracking study: six coordinates that leave the screen, four of them and the group with gaps."""

import random

import pyarrow as pa

GAZE = ("ET-GazeLeft-X", "ET-GazeLeft-Y", "ET-GazeRight-X", "ET-GazeRight-Y")
COORDINATES = (*GAZE, "Fixation-X", "Fixation-Y")
NAMES = (*COORDINATES, "Group")
SCREEN = (1920, 1080)


def recording(screen=SCREEN, names=NAMES, rows=2000, seed=0, faults=0.015):
    """Makes rows with `names` in place of `NAMES`. `faults` is the share of a column that has each kind of error."""
    chance, records = random.Random(seed), []
    for row in range(rows):
        participant = row * 21 // rows
        fixation = [chance.betavariate(4, 4) * size for size in screen]
        seen = [min(max(fixation[n % 2] + chance.gauss(0, 15), 0), screen[n % 2]) for n in range(4)]
        values = [*seen, *fixation]
        for n in range(6):
            luck, size = chance.random(), screen[n % 2]
            if luck < faults and n < 4:  # the tracker lost the eye
                values[n] = chance.choice((-1, 2)) * size + chance.uniform(-0.4, 0.4) * size
            elif luck < faults:  # just off the screen
                values[n] = chance.choice((-chance.uniform(1, 20), size + chance.uniform(1, 20)))
            values[n] = None if n < 4 and luck > 1 - faults else round(values[n], 1)
        group = None if chance.random() < faults else f"group{participant % 7 + 1}"
        records.append(
            {"Sample": row, "Participant": f"P{participant:02}", **dict(zip(names, [*values, group], strict=True))}
        )
    return pa.Table.from_pylist(records)


def contract(screen=SCREEN, names=NAMES):
    """Returns the keys for `Playground.contract`."""
    return {
        "partition_by": None,
        "columns": {**dict.fromkeys(names[:6], "double"), names[6]: "string"},
        "rules": {f"on_screen_{n}": f"`{name}` BETWEEN 0 AND {screen[n % 2]}" for n, name in enumerate(names[:6])},
        "impute": dict.fromkeys((*names[:4], names[6]), "best"),
    }
