"""wap works with the roles, profiles and bucket policies that S3's users have."""

import json
import os
from datetime import UTC, datetime

import pytest
from botocore.stub import Stubber

from tests.interruptions import once
from tests.playground import D1, D2, orders
from tests.services.policy import object_lock, running_policy
from tests.services.process import HOST
from tests.services.s3 import KEY, ROLE_KEYS, SECRET
from wap.adapters.spark.hadoop import hadoop_options
from wap.adapters.storage import store
from wap.adapters.tables.delta.link import LinkCommitter
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.core.errors import ServiceError
from wap.core.location import ObjectPath, S3Settings
from wap.gate.audit.join import Joining

KMS_KEY = "arn:aws:kms:us-east-1:111122223333:key/lake"
DENIED = (403, "AccessDenied")
IN_PARTS = 9 * 2**20  # bytes; boto3 uploads and copies so many in parts


@pytest.fixture
def policy(cloud, monkeypatch):
    with running_policy(cloud.s3) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


@pytest.fixture
def profile(tmp_path, monkeypatch):
    """Returns a function that writes the AWS profile, and leaves nothing else in the environment."""

    def write(text):
        for name in [name for name in os.environ if name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED"]:
            monkeypatch.delenv(name)
        (tmp_path / "aws").write_text(f"[default]\n{text}\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "absent"))

    return write


class Role:
    """Gives out keys through a credential process. Once new ones are out, the bucket refuses the old."""

    def __init__(self, file):
        self.file, self._keys = file, iter(ROLE_KEYS)
        self.renew()

    def renew(self):
        self.key = next(self._keys)
        soon = datetime.fromtimestamp(datetime.now(UTC).timestamp() + 590, UTC)  # so boto3 asks again at each use
        keys = {"Version": 1, "AccessKeyId": self.key, "SecretAccessKey": SECRET, "Expiration": soon.isoformat()}
        self.file.write_text(json.dumps(keys))

    def rule(self, request):
        return None if request.access_key == self.key else (400, "ExpiredToken")


@pytest.fixture
def role(policy, profile, tmp_path, monkeypatch):
    role = Role(tmp_path / "keys")
    profile(f"credential_process = cat {role.file}")
    monkeypatch.setenv("AWS_ENDPOINT_URL", policy.endpoint)
    policy.rule = role.rule
    return role


def place(cloud, name, **access):
    return ObjectPath("lake", f"{cloud.warehouse.rpartition('/')[2]}/{name}", S3Settings(**access))


def ids(cloud):
    return sorted(cloud.table().read()["id"].to_pylist())


def write_every_kind_of_object(cloud, **access):
    """Stages, publishes, mirrors and checkpoints a table, and uploads and copies a file in parts."""
    cloud.settings(storage=access)
    assert cloud.wap("run", "orders", cloud.csv(orders({D1: [1]}))).status == 0
    DeltaSnapshot(place(cloud, "orders", **access)).delta.create_checkpoint()
    large, copy = place(cloud, "large", **access), place(cloud, "copy", **access)
    with store(large).write(large) as sink:
        sink.write(bytes(IN_PARTS))
    store(copy).link([(large, copy)])
    assert (ids(cloud), store(copy).sizes([copy])) == ([1], [IN_PARTS])
    assert "_last_checkpoint" in cloud.s3.keys_under(f"{cloud.location()}/_delta_log/")


def test_a_run_outlasts_the_keys_of_its_role(cloud, policy, role, monkeypatch):
    cloud.contract(mode="append", key=["id"])
    cloud.settings(storage=(fixed := {"access_key_id": role.key, "secret_access_key": SECRET}))
    cloud.send(orders({D1: [1]}))
    cloud.settings()
    once(monkeypatch, Joining, "join", role.renew)
    once(monkeypatch, LinkCommitter, "commit", role.renew)

    cloud.send(orders({D1: [2]}))

    cloud.settings(storage=fixed | {"access_key_id": role.key})
    assert (ids(cloud), role.key, policy.refused) == ([1, 2], ROLE_KEYS[2], [])


def test_an_open_snapshot_dataset_and_file_get_the_renewed_keys(cloud, policy, role):
    cloud.settings(storage={"access_key_id": role.key, "secret_access_key": SECRET})
    cloud.send(orders({D1: [1]}))
    table = DeltaSnapshot(place(cloud, "orders"))
    dataset, commit = table.dataset(), table.location / "_delta_log" / f"{0:020}.json"
    cloud.send(orders({D2: [2]}))
    with table.store.open(commit) as file:
        start = file.read(5)
        role.renew()
        assert start + file.read() == table.store.read(commit)
    assert dataset.to_table()["id"].to_pylist() == [1]
    assert (table.delta.transaction_version("nobody"), table.delta.version(), policy.refused) == (None, 0, [])


@pytest.mark.parametrize(
    ("stated", "endpoint"),
    [
        (f"endpoint_url = http://{HOST}:9", f"http://{HOST}:9"),
        (f"services = own\n[services own]\ns3 =\n  endpoint_url = http://{HOST}:9", f"http://{HOST}:9"),
        (f"services = own\n[services own]\nsqs =\n  endpoint_url = http://{HOST}:9", None),
        ("use_fips_endpoint = true", None),
    ],
)
def test_every_client_is_handed_the_endpoint_and_region_of_the_profile(profile, stated, endpoint):
    profile(f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\nregion = us-west-2\n{stated}")
    path = ObjectPath("lake", "orders", S3Settings())

    delta, spark = store(path).delta(path)[1], hadoop_options(path)
    (arrow,) = store(path).arrow([])[0].__reduce__()[1]

    assert (delta.get("aws_endpoint_url"), delta["aws_region"]) == (endpoint, "us-west-2")
    assert (arrow["endpoint_override"] or None, arrow["region"]) == (endpoint, "us-west-2")
    assert [spark.get(f"fs.s3a.bucket.lake.{name}") for name in ("endpoint", "endpoint.region")] == [
        endpoint,
        "us-west-2",
    ]


def demand_kms_key(request):
    named = [request.headers[f"x-amz-server-side-encryption{part}"] for part in ("", "-aws-kms-key-id")]
    return DENIED if request.creates and named != ["aws:kms", KMS_KEY] else None


def test_every_new_object_names_the_kms_key(cloud, policy):
    policy.rule = demand_kms_key
    refused = cloud.wap("run", "orders", cloud.csv(orders({D1: [1]})))
    assert (refused.status, cloud.s3.keys_under(cloud.warehouse)) == (2, [])
    assert all(words in refused.err for words in (f"PutObject on {cloud.warehouse}/", "kms_key_id"))
    policy.refused.clear()

    write_every_kind_of_object(cloud, kms_key_id=KMS_KEY)

    spark = hadoop_options(place(cloud, "orders", kms_key_id=KMS_KEY))
    assert [spark[f"fs.s3a.bucket.lake.encryption.{name}"] for name in ("algorithm", "key")] == ["SSE-KMS", KMS_KEY]
    assert policy.refused == []


def test_every_upload_has_the_checksum_that_object_lock_demands(cloud, policy):
    policy.rule = object_lock
    write_every_kind_of_object(cloud)
    assert policy.refused == []


def test_a_large_file_is_copied_within_the_store_in_ranges(cloud, policy):
    """S3 refuses to copy over 5 GB in one request. Here the proxy refuses to copy any file whole."""
    large, copy = place(cloud, "large"), place(cloud, "copy")
    cloud.s3.client.put_object(Bucket="lake", Key=large.key, Body=(content := os.urandom(IN_PARTS)))
    policy.rule = lambda request: DENIED if request.copies_whole else None

    store(copy).link([(large, copy)])

    assert not any(request.uploads or request.method == "GET" for request in policy.passed)
    assert store(copy).read(copy) == content


def test_the_marker_of_a_folder_is_no_file(cloud):
    folder = place(cloud, "in")
    for name in ("day=1/", "day=1/part.csv"):
        cloud.s3.client.put_object(Bucket="lake", Key=f"{folder.key}/{name}", Body=b"")
    assert [file.path for file in store(folder).files(folder)] == ["day=1/part.csv"]


def test_a_role_needs_no_right_outside_the_warehouse(cloud, policy, monkeypatch):
    prefix = place(cloud, "").key
    policy.rule = lambda r: None if r.query.get("prefix", r.key).startswith(prefix) or "delete" in r.query else DENIED
    monkeypatch.delenv("AWS_REGION")
    cloud.send(orders({D1: [1]}))
    cloud.send(orders({D1: [2]}))
    assert (cloud.wap("gc", "--retention", "0s").status, ids(cloud), policy.refused) == (0, [2], [])


def test_the_region_is_learnt_from_a_refusal_to_describe_the_bucket(profile):
    profile(f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}")
    bucket = store(path := ObjectPath("lake", "orders", S3Settings()))
    with Stubber(bucket._client) as amazon:  # it answers in place of a request
        headers = {"HTTPHeaders": {"x-amz-bucket-region": "eu-north-1"}}
        amazon.add_client_error("head_bucket", "403", http_status_code=403, response_meta=headers)
        assert bucket.delta(path)[1]["aws_region"] == "eu-north-1"


def test_an_absent_key_that_is_denied_is_told_from_one_that_may_not_be_read(cloud, policy):
    bucket, there, absent = store(place(cloud, "")), place(cloud, "file"), place(cloud, "fil")
    bucket.create(there, b"x")
    policy.rule = lambda request: None if request.is_listing else DENIED
    assert (bucket.read(absent), bucket.sizes([absent])) == (None, [None])
    with pytest.raises(ServiceError, match=f"GetObject on {there}"):
        bucket.read(there)


@pytest.mark.parametrize(
    ("refuses", "answer", "status", "words"),
    [
        (lambda r: r.is_listing, DENIED, 2, "ListObjectsV2 on {warehouse}/"),
        (
            lambda r: r.uploads and "/orders/_delta_log" in r.key,
            DENIED,
            2,
            "PutObject on {warehouse}/orders/_delta_log/",
        ),
        (lambda r: "x-amz-copy-source" in r.headers, DENIED, 2, "CopyObject on {warehouse}/orders/"),
        (lambda r: r.method == "GET" and r.key.endswith(".parquet"), DENIED, 2, "GetObject"),
        (lambda r: r.uploads, (400, "KMS.NotFoundException"), 2, "KMS.NotFoundException to PutObject"),
        (lambda r: r.is_listing, (403, "InvalidAccessKeyId"), 2, "AWS_ACCESS_KEY_ID"),
        (lambda r: r.is_listing, (503, "SlowDown"), 3, "SlowDown to ListObjectsV2"),
    ],
)
def test_a_refusal_exits_2_and_an_outage_3(cloud, policy, monkeypatch, refuses, answer, status, words):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    policy.rule = lambda request: answer if refuses(request) else None
    source = cloud.csv(orders({D1: [1]}))

    result = cloud.wap("run", "orders", source)

    assert (result.status, "repeat the call" in result.err.lower()) == (status, status == 3), result.err
    assert words.format(warehouse=cloud.warehouse) in result.err
    policy.rule = lambda _: None
    assert (cloud.wap("run", "orders", source).status, ids(cloud)) == (0, [1])
