"""Sales of twelve shops, as text, in which each shop has one town and one zip."""

import csv
import random

TOWNS = ["Harrogate", "Leeds", "Sheffield", "Whitby", "Doncaster", "Scarborough"]
GOODS = ["bread rolls", "cheddar cheese", "orange juice", "porridge oats"]


def sales(count=240):
    chance = random.Random(0)
    return [
        {
            "id": str(n + 1),
            "shop": f"S{n % 12:02}",
            "town": TOWNS[n % 12 // 2],
            "county": ("NY", "WY", "SY")[n % 12 // 4],
            "zip": str(41000 + 37 * (n % 12)),
            "goods": chance.choice(GOODS),
            "weight": f"{chance.randint(10, 90)}.5",
        }
        for n in range(count)
    ]


def changed(rows, changes):
    """Returns the rows with the cells in `changes`, which are keyed by (row, column)."""
    return [{name: changes.get((n, name), cell) for name, cell in row.items()} for n, row in enumerate(rows)]


def as_csv(play, rows, name="sales.csv"):
    with (path := play.root / name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read(path, **options):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


def cleaned(play, rows, **contract):
    """Cleans the rows, and returns the outcome and the rows that were written."""
    play.contract(**{"partition_by": None, "columns": None, **contract})
    done = play.table().clean(as_csv(play, rows), out=play.root / "out.csv")
    return done, read(done.out)
