"""Tells Spark where files are, and how to reach them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from wap.adapters.storage import azure, gcs, store
from wap.core.location import AZURE, GCS, S3, Location, ObjectPath, S3Settings

Options = dict[str, str | None]


def hadoop_path(path: Location) -> str:
    if not isinstance(path, ObjectPath):
        return f"file:{path}"  # a bare path would mean the cluster's default file system
    if path.service == S3:
        return f"s3a://{path.bucket}/{path.key}"
    return str(azure.with_account(path) if path.service == AZURE else path)


def hadoop_options(path: Location) -> dict[str, str]:
    """Returns a store's options for one read or write, so no session changes. Without keys, Hadoop finds its own."""
    if not isinstance(path, ObjectPath):
        return {}
    options_of = {S3: _s3_options, AZURE: _azure_options, GCS: _gcs_options}.get(path.service)
    return {name: value for name, value in options_of(path).items() if value} if options_of else {}


def _s3_options(path: ObjectPath) -> Options:
    access = path.access if isinstance(path.access, S3Settings) else S3Settings()
    known = store(path).delta(path)[1] or {}
    options = {"access.key": access.access_key_id, "secret.key": access.secret_access_key}
    options |= {"session.token": access.session_token, "endpoint.region": known["aws_region"]}
    # A bucket with Object Lock takes no upload without a checksum, and not every store accepts Hadoop's SHA-256.
    options["create.checksum.algorithm"] = "CRC32"
    if access.kms_key_id:
        options |= {"encryption.algorithm": "SSE-KMS", "encryption.key": access.kms_key_id}
    if endpoint := known.get("aws_endpoint_url"):
        options |= {"endpoint": endpoint, "path.style.access": "true"}
    return {f"fs.s3a.bucket.{path.bucket}.{name}": value for name, value in options.items()}


def _azure_options(path: ObjectPath) -> Options:
    """Passes on the environment's keys too, as Hadoop reads none of Azure's variables."""
    found, options = azure.resolved(path), Options()
    if found.account_key:
        options = {"account.auth.type": "SharedKey", "account.key": found.account_key}
    elif found.sas_token:
        options = {"account.auth.type": "SAS", "sas.fixed.token": found.sas_token}
    elif found.tenant_id and found.client_id and found.client_secret:
        authority = os.environ.get("AZURE_AUTHORITY_HOST") or "https://login.microsoftonline.com"
        options = {
            "account.auth.type": "OAuth",
            "account.oauth.provider.type": "org.apache.hadoop.fs.azurebfs.oauth2.ClientCredsTokenProvider",
            "account.oauth2.client.endpoint": f"{authority.rstrip('/')}/{found.tenant_id}/oauth2/token",
            "account.oauth2.client.id": found.client_id,
            "account.oauth2.client.secret": found.client_secret,
        }
    host = azure.with_account(path).bucket.partition("@")[2]
    return {f"fs.azure.{name}.{host}": value for name, value in options.items()}


def _gcs_options(path: ObjectPath) -> Options:
    found = gcs.resolved(path)
    options = {"storage.root.url": found.endpoint and f"{found.endpoint}/"}
    if found.credentials_file:
        options |= {"auth.type": "SERVICE_ACCOUNT_JSON_KEYFILE"}
        options |= {"auth.service.account.json.keyfile": found.credentials_file}
    elif gcs.is_emulated(found):
        options |= {"auth.type": "UNAUTHENTICATED"}
    elif os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):  # by itself, the connector asks only the machine
        options |= {"auth.type": "APPLICATION_DEFAULT"}
    return {f"fs.gs.{name}": value for name, value in options.items()}


def connector_packages(places: Iterable[Location]) -> list[str]:
    """Returns the Maven names of the connectors that Spark needs for these places.

    Spark reaches HDFS by itself. Google's connector works only as its shaded jar, which a package cannot name.
    """
    services = {place.service for place in places if isinstance(place, ObjectPath)}
    return [package() for service, package in ((S3, s3_package), (AZURE, azure_package)) if service in services]


def s3_package() -> str:
    return _hadoop_package("hadoop-aws")


def azure_package() -> str:
    return _hadoop_package("hadoop-azure")


def _hadoop_package(name: str) -> str:
    """Returns the Maven name of one of Hadoop's connectors, which must be of the very version of Spark's Hadoop."""
    import pyspark  # here, as a view for Spark is printed without it

    home = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
    versions = (re.findall(r"\d+(?:\.\d+)+", jar.name) for jar in home.glob("jars/hadoop-client-api-*.jar"))
    return f"org.apache.hadoop:{name}:{next(versions, ['VERSION'])[0]}"
