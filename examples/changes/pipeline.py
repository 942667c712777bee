"""Takes a change feed to a silver table, and sums that into a gold table which must reconcile with it.

The second file deletes an order and moves one to another day. The third has two changes that come too late to count.
"""

from pathlib import Path

import pyarrow as pa

import wap

HERE = Path(__file__).parent


def revenue_of(orders: pa.Table) -> pa.Table:
    summed = orders.group_by(["day", "city"]).aggregate([("id", "count"), ("amount", "sum")])
    return summed.rename_columns({"id_count": "orders", "amount_sum": "total"})


def main() -> None:
    project = wap.open(HERE)
    orders, revenue = project.table("orders"), project.table("revenue")
    for file in sorted(HERE.glob("feed/*.csv")):
        report = orders.run(file)
        print(report)
        changed = {partition.key for partition in report.partitions}
        for signal in (signal for signal in orders.signals() if signal.key in changed):
            day = dict(signal.key.parts)
            print(revenue.run(revenue_of(orders.read(**day)), partition=day))
    for row in revenue.read().sort_by([("day", "ascending"), ("city", "ascending")]).to_pylist():
        print(*row.values())


if __name__ == "__main__":
    main()
