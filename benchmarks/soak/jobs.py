"""The soak's work. A job's rows follow from its writer and its number, so a repeat sends the same ones."""

import random
from dataclasses import dataclass

import pyarrow as pa

DAYS = ("2024-03-01", "2024-03-02", "2024-03-03")
ROWS = 20  # of a job, in each of its days
_RULE = 'partition_by: [day]\nanomalies: false\nrules: {positive: "amount > 0"}\n'
_FED = f"{_RULE}mode: merge\nkey: [id]\nkey_scope: table\nchanges:\n  order_by: seq\n  delete_when: gone\n"
FEEDS = ("changed", "history")
CONTRACTS = {
    "changed": f"{_FED}  except: [seq, gone]\n",
    "history": f"{_FED}  except: [seq, gone]\n  history: true\n",
    "appended": f"{_RULE}mode: append\n",  # with no key, which would hold a doubled row instead of showing it
    "merged": f"{_RULE}mode: merge\nkey: [id]\nkey_scope: partition\n",
    "replaced": _RULE,
    "left": f"{_RULE}mode: append\n",
    "right": f"{_RULE}mode: append\n",
}
_TARGETS = [("appended",)] * 4 + [("merged",), ("replaced",)] * 2 + [("left", "right"), ("changed",), ("history",)] * 2


@dataclass(frozen=True)
class Job:
    name: str
    writer: int
    tables: tuple[str, ...]
    days: tuple[str, ...]
    bad_day: str | None  # one of its rows breaks the rule

    @classmethod
    def of(cls, writer: int, number: int) -> "Job":
        dice = random.Random(name := f"{writer}-{number}")
        days = tuple(dice.sample(DAYS, dice.randint(1, 2)))
        tables, bad_day = dice.choice(_TARGETS), days[0] if dice.random() < 0.15 else None
        return cls(name, writer, tables, days[:1] if bad_day and tables[0] in FEEDS else days, bad_day)

    @property
    def number(self) -> int:
        return int(self.name.partition("-")[2])

    def changes(self) -> list[dict]:
        """A change to each of its writer's keys. They move between days, and about half of the jobs come late."""
        dice, seq = random.Random(self.name), self.number ^ 15
        if self.bad_day:  # its keys are new, so that they are judged however late they are
            rows = [(f"{self.name}/{n}", self.bad_day, -1) for n in range(ROWS)]
        else:
            places = [*self.days, *(dice.choice([*self.days, None, None]) for _ in range(ROWS - len(self.days)))]
            rows = [(f"{self.writer}/{n}", day, day and 1) for n, day in enumerate(dice.sample(places, ROWS))]
        return [
            {"day": day, "id": id_, "amount": amount, "job": day and self.name, "seq": seq, "gone": day is None}
            for id_, day, amount in rows
        ]

    @property
    def passing_days(self) -> tuple[str, ...]:
        """A group is held whole."""
        return () if self.bad_day and len(self.tables) > 1 else tuple(day for day in self.days if day != self.bad_day)

    def rows(self, table: str) -> pa.Table:
        """A writer's merges update the same ids each time. Only a group's last table has the bad row."""
        if table in FEEDS:
            return pa.Table.from_pylist(self.changes())
        owner, bad = (
            str(self.writer) if table == "merged" else self.name,
            self.bad_day * (table == self.tables[-1]) if self.bad_day else "",
        )
        return pa.Table.from_pylist(
            [
                {"day": day, "id": f"{owner}/{n}", "amount": -1 if (day, n) == (bad, 7) else 1, "job": self.name}
                for day in self.days
                for n in range(ROWS)
            ]
        )
