import os
import shutil
import sys
from decimal import Decimal

import duckdb
import pytest

from tests.examples.checkout import Checkout
from tests.playground import D1, D2, REPOSITORY

pytestmark = pytest.mark.matrix


def test_the_models_after_the_gate_get_only_signalled_days(tmp_path):
    made = shutil.ignore_patterns("warehouse", "target", "logs", "*.duckdb")
    shop = Checkout(shutil.copytree(REPOSITORY / "examples/dbt", tmp_path / "shop", ignore=made))
    shop.environment["PATH"] = f"{sys.prefix}/dbt/bin{os.pathsep}{shop.environment['PATH']}"

    def revenue():
        with duckdb.connect(shop.root / "shop.duckdb", read_only=True) as database:
            return dict(database.sql("SELECT day, revenue FROM revenue").fetchall())

    assert "HELD day=2024-03-02" in shop.call("./build.sh", status=1).stdout
    assert revenue() == {D1: Decimal("24.99")}

    landed = shop.root / "landing/orders.csv"
    landed.write_text(landed.read_text().replace("-725", "725"))
    shop.call("./build.sh")
    assert revenue() == {D1: Decimal("24.99"), D2: Decimal("37.25")}

    shop.call("wap", "rollback", "orders", "--partition", f"day={D2}")
    shop.call("dbt", "run", "--select", "revenue")
    assert revenue() == {D1: Decimal("24.99")}
