import json
import sys
import venv

import pytest

from tests.examples.checkout import Checkout
from tests.playground import REPOSITORY

pytestmark = pytest.mark.slow

CONTRACT = """\
partition_by: [day]
columns: {day: date, id: bigint, amount: "decimal(10,2)"}
key: [id]
suites: [orders]
rules: {positive_amount: "amount > 0"}
"""
SUITE = {
    "name": "orders",
    "expectations": [{"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "id"}}],
}
ORDERS = "day,id,amount\n2024-03-01,1,9.99\n2024-03-01,2,5.00\n2024-03-02,3,-1.00\n"


def test_the_wheel_runs_the_main_job_with_no_extras(tmp_path):
    Checkout(tmp_path).call("python", "-m", "build", "--wheel", "--outdir", "dist", REPOSITORY)
    (wheel,) = tmp_path.glob("dist/*.whl")
    venv.create(tmp_path / "venv", symlinks=True)
    user = Checkout(tmp_path, programs=tmp_path / "venv/bin")
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python")
    user.call(*pip, "install", "--no-compile", "-c", REPOSITORY / "constraints.txt", wheel)

    def home_of(module):
        code = f"from importlib.util import find_spec; found = find_spec({module!r}); print(found and found.origin)"
        return user.call("python", "-c", code).stdout.strip()

    assert home_of("wap").startswith(str(tmp_path / "venv"))
    assert [home_of(extra) for extra in ("pyspark", "pandas", "great_expectations")] == ["None"] * 3

    command = tmp_path / "venv/bin/wap"
    user.call(command, "init", "--table", "orders")
    (tmp_path / "signal_tables/orders.yml").write_text(CONTRACT)
    (tmp_path / "expectations/orders.json").write_text(json.dumps(SUITE))
    (tmp_path / "orders.csv").write_text(ORDERS)

    assert "HELD day=2024-03-02" in user.call(command, "run", "orders", "orders.csv", status=1).stdout
    assert user.rows_by_day("orders") == {"2024-03-01": 2}
    signals = json.loads(user.call(command, "signals", "orders", "--json").stdout)
    assert [signal["key"] for signal in signals] == [{"day": "2024-03-01"}]
    assert "spark extra" in user.call(command, "run", "orders", "orders.csv", "--engine", "spark", status=2).stderr
