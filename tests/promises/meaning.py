"""What a sender meant, by day and key. It knows nothing of batches' files or commits, and shares no code with wap."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple


class Sale(NamedTuple):
    day: str
    country: str
    id: int
    amount: int


@dataclass(eq=False)
class Delivery:
    """Rows that the sender made once, and may send any number of times."""

    name: str
    mode: str
    sales: list
    form: str = "file"  # or named, frame or folder
    order: int = 0  # among the sendings: a merge keeps its first, and the others take their last


@dataclass(frozen=True)
class Partition:
    sales: dict = field(default_factory=dict)  # by id, each with the order of its delivery
    had: frozenset = frozenset()  # deliveries, also those that a replacement has taken out
    replaced_at: int = 0
    changed_at: int = 0  # the same, but for retries that changed nothing


class Step(NamedTuple):
    """One publication of one partition."""

    number: int
    batch: tuple  # its id, and how often the ledger had been mislaid
    before: Partition
    together: frozenset  # the partitions that make sense only with it


class Meaning:
    def __init__(self, columns, *, moves, whole_days):
        self._columns, self._moves, self._numbers = columns, moves, count()
        self._whole_days, self.partitions, self.steps = whole_days, {}, {}

    def key(self, sale):
        return tuple(getattr(sale, column) for column in self._columns)

    def keys(self, delivery):
        return sorted({self.key(sale) for sale in delivery.sales})

    def at(self, key):
        return self.partitions.get(key, Partition())

    def total(self, day):
        return sum(sale.amount for sale in sales_in(self.partitions) if sale.day == day)

    def after(self, items):
        """Returns the partitions once each (delivery, key, order) is applied, and those that changed as one."""
        partitions, links = dict(self.partitions), []
        for delivery, key, order in sorted(items, key=lambda item: item[2]):
            apply = self._replace if delivery.mode == "replace" else self._add
            links.append(apply(partitions, delivery, key, order))
        return partitions, links

    def _replace(self, partitions, delivery, key, order):
        """A replacement speaks for its whole day, or else its partition, unless a newer one has."""
        day = {each for each in (*partitions, *self.keys(delivery)) if each[0] == key[0]} if self._whole_days else {key}
        if any(partitions[each].replaced_at >= order for each in day & partitions.keys()):
            return set()
        touched = set()
        for each in day:
            old = partitions.get(each, Partition())
            sales = {sale.id: (sale, order) for sale in delivery.sales if self.key(sale) == each}
            if sales or old.sales:
                is_retry = delivery in old.had and sales_in({0: old}) == sorted(sale for sale, _ in sales.values())
                partitions[each] = Partition(sales, old.had | {delivery}, order, old.changed_at if is_retry else order)
                touched.add(each)
        return touched

    def _add(self, partitions, delivery, key, order):
        here, touched = partitions.get(key, Partition()), {key}
        if delivery in here.had or here.replaced_at > order:
            return set()
        partitions[key] = replace(here, had=here.had | {delivery})
        for sale in (sale for sale in delivery.sales if self.key(sale) == key):
            homes = [each for each in (partitions if self._moves else [key]) if sale.id in partitions[each].sales]
            if any(delivery.mode == "append" or partitions[home].sales[sale.id][1] > order for home in homes):
                continue
            for home in homes:
                rest = {id_: kept for id_, kept in partitions[home].sales.items() if id_ != sale.id}
                partitions[home] = replace(partitions[home], sales=rest)
            partitions[key] = replace(partitions[key], sales={**partitions[key].sales, sale.id: (sale, order)})
            touched.update(homes)
        return touched

    def publish(self, partitions, links, batches):
        """`batches` has the batch of each partition that got a new signal."""
        number = next(self._numbers)
        for key, batch in batches.items():
            together = frozenset(each for link in links if key in link for each in link)
            self.steps.setdefault(key, []).append(Step(number, batch, self.at(key), together))
        self.partitions = partitions

    def forget_retries(self):
        """A retry that changed nothing leaves no trace in the table, so a mislaid ledger may not know of it."""
        self.partitions = {key: replace(each, replaced_at=each.changed_at) for key, each in self.partitions.items()}
        for steps in self.steps.values():
            steps[:] = [s._replace(before=replace(s.before, replaced_at=s.before.changed_at)) for s in steps]

    def roll_back(self, key):
        """Takes a partition back to before its last batch, and returns the steps that this undoes."""
        steps, undone = self.steps.get(key, []), []
        while steps and (not undone or steps[-1].batch == undone[0].batch):
            undone.append(steps.pop())
            self.partitions[key] = undone[-1].before
        return undone


def sales_in(partitions):
    return sorted(sale for partition in partitions.values() for sale, _ in partition.sales.values())
