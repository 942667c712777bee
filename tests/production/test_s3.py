import pyarrow as pa
import pytest
from deltalake import write_deltalake

import wap
from tests.playground import D1, D2, orders
from tests.services.postgres import PASSWORD
from tests.services.process import HOST, free_ports
from tests.services.s3 import KEY, SECRET
from wap.adapters.storage.bucket import Bucket


def without_keys(monkeypatch, root):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ALLOW_HTTP"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(root / name))


def test_every_step_works_on_s3_and_keeps_the_input(cloud):
    cloud.contract(key=["id"], columns={"id": "bigint"}, partition_by=["city"])
    source = cloud.file("orders.csv", "city,id\nKöln,1\nSan%20Jose,2\na/b,3\na/b,3\nx=y,four\n")

    result = cloud.wap("run", "orders", source)

    assert result.verdicts == ["pass", "pass", "fail", "fail"]
    assert [row["row"]["id"] for row in cloud.wap("rows", "orders", result.json["batch"]).json] == ["four", "3", "3"]
    assert sorted(cloud.table().read()["city"].to_pylist()) == ["Köln", "San%20Jose"]
    assert any(key.endswith("_input/0-orders.csv") for key in cloud.s3.keys_under(cloud.warehouse))
    assert not (cloud.root / "warehouse").exists()


def test_a_table_that_is_already_on_s3_is_drafted_from_shadowed_and_adopted(cloud):
    location = f"{cloud.s3.new_warehouse()}/sales data/orders"
    write_deltalake(location, orders({D1: [1], D2: [2]}), partition_by=["day"])
    cloud.contract(location=location.replace("s3:", "s3a:"))
    calls = [("suggest", "orders", "--dry-run"), ("shadow", "orders"), ("backtest", "orders"), ("adopt", "orders")]
    assert [cloud.wap(*call).status for call in calls] == [0] * 4

    cloud.send(orders({D1: [3]}))
    cloud.table().rollback(partition={"day": D1})

    assert sorted(cloud.table().read()["id"].to_pylist()) == [1, 2]


def test_a_source_can_be_on_s3(cloud):
    incoming = cloud.s3.new_warehouse()
    key = f"{incoming.rpartition('/')[2]}/files/day={D1}/part.csv"
    cloud.s3.client.put_object(Bucket="lake", Key=key, Body=b"id,zip,amount\n1,a,5\n")
    write_deltalake(f"{incoming}/table", orders({D2: [2]}))
    cloud.contract(mode="append")

    for source in ("files", "table", "files"):
        assert cloud.wap("run", "orders", f"{incoming}/{source}").status == 0
    one_file = cloud.wap("run", "orders", f"s3://lake/{key}", "--partition", "day=2024-03-02")

    assert (one_file.status, cloud.ids()) == (0, {D1: [1], D2: [1, 2]})
    assert "does not exist" in cloud.wap("run", "orders", f"{incoming}/absent.csv").err


@pytest.mark.parametrize("place", ["settings", "profile"])
def test_credentials_can_come_from_elsewhere_than_the_environment(cloud, monkeypatch, place):
    without_keys(monkeypatch, cloud.root)
    keys = {"access_key_id": KEY, "secret_access_key": SECRET}
    cloud.settings(storage={"endpoint": cloud.s3.endpoint, **(keys if place == "settings" else {})})
    if place == "profile":
        cloud.file("AWS_SHARED_CREDENTIALS_FILE", "[default]\n" + "".join(f"aws_{n} = {v}\n" for n, v in keys.items()))

    cloud.send(orders({D1: [1]}))

    assert cloud.table().read()["id"].to_pylist() == [1]
    stored = cloud.ledger("SELECT b::text FROM batches b UNION ALL SELECT e::text FROM events e")
    assert SECRET not in f"{stored}{cloud.table().location!r}{vars(wap.open(cloud.root))}{cloud.wap('status').out}"


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("wrong secret", 2, "AWS_SECRET_ACCESS_KEY"),
        ("no keys", 2, "no credentials"),
        ("no bucket", 2, "no bucket"),
        ("no server", 3, "repeat the call"),
        ("keys in the location", 2, "s3://BUCKET/FOLDER"),
        ("keys in the endpoint", 2, "no keys in it"),
        ("sqlite", 2, "postgresql://"),
        ("password with an @", 2, "%40"),
        ("wrong password", 2, "password authentication failed"),
    ],
)
def test_a_fault_names_its_cause_and_no_secret(cloud, monkeypatch, fault, status, cause):
    own = {"endpoint": cloud.s3.endpoint}
    changes = {
        "wrong secret": {"storage": {"access_key_id": KEY, "secret_access_key": f"{SECRET}x"}},
        "no keys": {"storage": own},
        "no bucket": {"warehouse": "s3://absent/lake"},
        "no server": {"storage": {"endpoint": f"http://{HOST}:{free_ports(1)[0]}"}},
        "keys in the location": {"warehouse": f"s3://{KEY}:{SECRET}@lake/tables"},
        "keys in the endpoint": {"storage": {"endpoint": cloud.s3.endpoint.replace("//", f"//{KEY}:x@")}},
        "sqlite": {"ledger": "sqlite:///ledger.db"},
        "password with an @": {"ledger": cloud.url.replace(PASSWORD, f"x@{PASSWORD}")},
        "wrong password": {"ledger": cloud.url.replace(PASSWORD, f"{PASSWORD}x")},
    }
    cloud.settings(**changes[fault])
    if fault == "no keys":
        without_keys(monkeypatch, cloud.root)

    result = cloud.wap("run", "orders", cloud.csv(orders({D1: [1]})), "--debug", "--log-format", "json")

    assert (result.status, cause in result.err) == (status, True), result.err
    assert not any(secret in result.out + result.err for secret in (KEY, SECRET, PASSWORD))


def test_a_store_that_ignores_conditional_puts_is_refused(cloud, monkeypatch):
    def overwrite(self, path, content):
        return bool(cloud.s3.client.put_object(Bucket=path.bucket, Key=path.key, Body=content))

    monkeypatch.setattr(Bucket, "_put_if_absent", overwrite)
    monkeypatch.setenv("AWS_PAGER", "")  # any change of the environment gives a new client
    with pytest.raises(wap.UsageError, match="conditional puts"):
        cloud.table().run(orders({D1: [1]}))
    assert cloud.version() is None


def test_a_partition_value_too_long_for_the_ledger_is_refused(embedded):
    embedded.contract(columns=None, partition_by=["city"])
    with pytest.raises(wap.UsageError, match="the limit"):
        embedded.table().run(pa.table({"city": ["x" * 3000], "id": [1]}))


def test_spark_does_not_write_to_s3_with_a_log_store_that_loses_commits(cloud, wap_spark):
    write_deltalake(cloud.location(), orders({D1: [1]}))
    result = cloud.wap("run", "orders", cloud.csv(orders({D1: [2]})), "--engine", "spark")
    assert (result.status, "spark.delta.logStore.s3a.impl" in result.err, cloud.version()) == (2, True, 0)
