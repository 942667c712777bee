import gc
import os

import pytest

from tests.by_name import ByName, connected
from tests.cloud import Cloud
from tests.playground import Playground
from tests.services.azure import running_azurite
from tests.services.gcs import running_gcs
from tests.services.hdfs import running_hdfs
from tests.services.pgbouncer import running_pgbouncer
from tests.services.postgres import running_postgres
from tests.services.receivers import running_inbox
from tests.services.s3 import running_s3

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # the tests reach no host but their own servers
os.environ.pop("WAP_ENV", None)


@pytest.fixture(params=["embedded", pytest.param("spark", marks=pytest.mark.spark)])
def engine_session(request):
    """Runs a test on each engine. It is Spark's session, or None for the embedded engine."""
    return request.getfixturevalue("wap_spark") if request.param == "spark" else None


@pytest.fixture
def play(tmp_path, engine_session):
    """A new project, once on each engine."""
    return Playground(tmp_path, engine_session)


@pytest.fixture
def embedded(tmp_path):
    """A new project, for behaviour that no engine has a part in."""
    return Playground(tmp_path)


@pytest.fixture
def spark(tmp_path, wap_spark):
    return Playground(tmp_path, wap_spark)


@pytest.fixture(scope="session")
def connect_server():
    from tests.services.spark import running_connect

    with running_connect() as address:
        yield address


@pytest.fixture
def by_name(tmp_path, connect_server):
    """A new project over Spark Connect, whose tables have no files that this process can see."""
    with connected(connect_server) as session:
        yield ByName(tmp_path, session)


@pytest.fixture
def iceberg_play(tmp_path, engine_session):
    """A new project with an Iceberg catalog, once on each engine."""
    from tests.iceberg import Iceberg

    return Iceberg(tmp_path, engine_session)


@pytest.fixture
def iceberg(tmp_path):
    from tests.iceberg import Iceberg

    return Iceberg(tmp_path)


@pytest.fixture(scope="session")
def rest_catalog(tmp_path_factory):
    from tests.services.iceberg import running_rest_catalog

    with running_rest_catalog(tmp_path_factory.mktemp("rest")) as address:
        yield address


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with running_pgbouncer(postgres) as pooler:
        yield pooler


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "pgbouncer")])
def server(request):
    """PostgreSQL, once directly and once through PgBouncer in transaction mode."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def s3():
    with running_s3() as server:
        yield server


@pytest.fixture(scope="session")
def azure():
    with running_azurite() as server:
        yield server


@pytest.fixture(scope="session")
def gcs():
    with running_gcs() as server:
        yield server


@pytest.fixture(scope="session")
def hdfs():
    with running_hdfs() as server:
        yield server


@pytest.fixture
def inbox():
    with running_inbox() as server:
        yield server


@pytest.fixture
def cloud(tmp_path, s3, postgres, monkeypatch):
    """A new project on S3 and PostgreSQL."""
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    return Cloud(tmp_path, s3, postgres)


@pytest.fixture(params=["embedded", pytest.param("cloud", marks=pytest.mark.slow)])
def stored(request):
    """A new project, once on a disk with SQLite, and once on S3 with PostgreSQL."""
    return request.getfixturevalue(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lives to the end, so the garbage collector need not look through it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_itemcollected(item):
    if {"wap_spark", "connect_server"} & set(item.fixturenames):
        item.add_marker(pytest.mark.spark)
    # One process has them all, so that there is one Spark at a time.
    if item.get_closest_marker("spark"):
        item.add_marker(pytest.mark.xdist_group("spark"))
    if {"postgres", "s3", "rest_catalog"} & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)
    if {"azure", "gcs", "hdfs"} & set(item.fixturenames):
        item.add_marker(pytest.mark.matrix)
