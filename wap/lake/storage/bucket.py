"""An S3 bucket. boto3 finds the credentials and makes the small calls; Arrow and delta-rs get the same ones."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import boto3
import pyarrow as pa
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, PartialCredentialsError, ProfileNotFound
from pyarrow.fs import S3FileSystem

from wap.errors import ServiceError, Unsupported, UsageError
from wap.lake.storage.disk import Disk
from wap.lake.storage.stored import Stored
from wap.location import Access, Location, ObjectPath

_AT_ONCE = 16  # requests
_WORTH_A_LISTING = 100  # files; one page of a listing takes about as long as asking for so many
_CLIENT = Config(
    connect_timeout=10,
    retries={"mode": "standard"},
    max_pool_connections=2 * _AT_ONCE,
    request_checksum_calculation="when_required",  # stores other than Amazon's reject the newer checksums
    response_checksum_validation="when_required",
)
_ABSENT, _TAKEN = ("NoSuchKey", "404"), ("PreconditionFailed", "ConditionalRequestConflict")
_REFUSED = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "403")
_KEYS_ADVICE = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or storage in conf/wap.yml."
T = TypeVar("T")
R = TypeVar("R")


def bucket(location: ObjectPath) -> "Bucket":
    environment = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _bucket(location.bucket, location.access, environment, os.getpid())


@lru_cache(maxsize=8)
def _bucket(name: str, access: Access, *_: object) -> "Bucket":
    """A client is slow to make. It must not outlive its environment, or share its sockets with a forked process."""
    return Bucket(name, access)


class Bucket:
    def __init__(self, name: str, access: Access) -> None:
        self._name, self._access, self._puts_conditionally = name, access, False

    def read(self, path: ObjectPath) -> bytes | None:
        with self._errors(ignoring=_ABSENT):
            return bytes(self._client.get_object(Bucket=self._name, Key=path.key)["Body"].read())
        return None

    def create(self, path: ObjectPath, content: bytes) -> bool:
        created = self._put_if_absent(path, content)
        if created and not self._puts_conditionally:
            if self._put_if_absent(path, content):
                raise Unsupported(
                    f"The store that has s3://{self._name} ignores conditional puts (If-None-Match), so racing writers "
                    "would overwrite each other's commits. Upgrade it, or use another."
                )
            self._puts_conditionally = True
        return created

    def sizes(self, paths: Sequence[ObjectPath]) -> list[int | None]:
        return [stored.size if stored else None for stored in _each(self._head, paths)]

    def describe(self, paths: Sequence[ObjectPath]) -> list[Stored | None]:
        if len(paths) < _WORTH_A_LISTING or any(path.bucket != self._name for path in paths):
            return _each(self._head, paths)
        keys, listed = {path.key for path in paths}, dict[str, Any]()
        last, prefix = max(keys), os.path.commonprefix(list(keys))  # noqa: RUF071 (an S3 prefix is plain text)
        for number, page in enumerate(self._listing(prefix, StartAfter=min(keys)[:-1]), 1):
            listed |= {found["Key"]: found for found in page.get("Contents", ()) if found["Key"] in keys}
            is_past = any(found["Key"] >= last for found in page.get("Contents", ()))
            if is_past or number * _WORTH_A_LISTING > len(keys):  # they may be few among millions
                break
        rest = [path for path in paths if path.key not in listed]
        asked = dict(zip(rest, _each(self._head, rest), strict=True))
        return [asked[path] if path in asked else _stored(path.name, listed[path.key]) for path in paths]

    def names(self, folder: ObjectPath) -> Iterator[str]:
        for page in self._pages(folder, Delimiter="/"):
            keys = [found["Key"] for found in page.get("Contents", ())]
            keys += [found["Prefix"] for found in page.get("CommonPrefixes", ())]
            yield from filter(None, (key.removeprefix(_prefix(folder)).rstrip("/") for key in keys))

    def files(self, folder: ObjectPath) -> Iterator[Stored]:
        for found in (found for page in self._pages(folder) for found in page.get("Contents", ())):
            if not found["Key"].endswith("/"):
                yield _stored(found["Key"].removeprefix(_prefix(folder)), found)

    def delete(self, paths: Sequence[ObjectPath]) -> None:
        for path in paths:
            with self._errors(path):
                self._client.delete_object(Bucket=self._name, Key=path.key)

    def link(self, pairs: Iterable[tuple[Location, ObjectPath]]) -> None:
        _each(lambda pair: self._copy(*pair), list(pairs))

    def remove(self, folder: ObjectPath) -> None:
        for page in self._pages(folder):
            if keys := [{"Key": found["Key"]} for found in page.get("Contents", ())]:
                with self._errors():
                    refused = self._client.delete_objects(Bucket=self._name, Delete={"Objects": keys}).get("Errors")
                if refused:
                    raise ServiceError(f"{folder} cannot be deleted: {refused[0]['Code']}. Check the permissions.")

    @contextmanager
    def on_disk(self, folder: ObjectPath) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="wap-") as local:
            yield Path(local)
            self.link((Path(local, file.path), folder / file.path) for file in Disk().files(Path(local)))

    def open(self, path: ObjectPath) -> pa.NativeFile:
        filesystem, (name,) = self.arrow([path])
        return filesystem.open_input_file(name)

    def write(self, path: ObjectPath) -> pa.NativeFile:
        filesystem, (name,) = self.arrow([path])
        return filesystem.open_output_stream(name)

    def arrow(self, paths: Iterable[ObjectPath]) -> tuple[S3FileSystem, list[str]]:
        return _arrow(self._keys(), self.endpoint, self.region, os.getpid()), [f"{p.bucket}/{p.key}" for p in paths]

    def delta(self, table: ObjectPath) -> tuple[str, dict[str, str]]:
        names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "aws_endpoint_url", "aws_region")
        values = (*self._keys(), self.endpoint, self.region)
        options = {name: value for name, value in zip(names, values, strict=True) if value}
        return f"s3://{self._name}/{quote(table.key)}", {**options, "aws_allow_http": "true"}

    def without_secrets(self, text: str) -> str:
        for secret in filter(None, self._keys()):
            text = text.replace(secret, "[secret]").replace(quote(secret, safe=""), "[secret]")
        return text

    @cached_property
    def endpoint(self) -> str | None:
        """None for Amazon's own."""
        stated = self._access.endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        if stated and ("@" in stated or urlsplit(stated).scheme not in ("http", "https")):
            raise UsageError("Write the S3 endpoint as https://HOST or http://HOST:PORT, with no keys in it.")
        return stated or None

    @cached_property
    def region(self) -> str:
        if stated := self._access.region or os.environ.get("AWS_REGION") or self._session.region_name:
            return str(stated)
        with self._errors():
            return "us-east-1" if self.endpoint else str(self._client.head_bucket(Bucket=self._name)["BucketRegion"])

    @cached_property
    def _session(self) -> Any:
        access = self._access
        with self._errors():
            return boto3.Session(access.access_key_id, access.secret_access_key, access.session_token)

    @cached_property
    def _client(self) -> Any:
        region = self._access.region or os.environ.get("AWS_REGION")
        return self._session.client("s3", region, endpoint_url=self.endpoint, config=_CLIENT)

    def _keys(self) -> tuple[str, str, str | None]:
        """Asked for each time, as a role's are renewed."""
        with self._errors():
            if (found := self._session.get_credentials()) is None:
                raise NoCredentialsError
            keys = found.get_frozen_credentials()
        return keys.access_key, keys.secret_key, keys.token

    def _put_if_absent(self, path: ObjectPath, content: bytes) -> bool:
        with self._errors(ignoring=_TAKEN):
            self._client.put_object(Bucket=self._name, Key=path.key, Body=content, IfNoneMatch="*")
            return True
        return False

    def _head(self, path: ObjectPath) -> Stored | None:
        with self._errors(ignoring=_ABSENT):
            found = self._client.head_object(Bucket=path.bucket, Key=path.key)
            return _stored(path.name, {**found, "Size": found["ContentLength"]})
        return None

    def _copy(self, source: Location, target: ObjectPath) -> None:
        with self._errors():
            if isinstance(source, Path):
                self._client.upload_file(str(source), self._name, target.key)
            else:  # wap's own files are far below the 5 GB of a single copy, but a Spark task's need not be
                self._client.copy({"Bucket": source.bucket, "Key": source.key}, self._name, target.key)

    def _pages(self, folder: ObjectPath, **options: str) -> Iterator[Any]:
        return self._listing(_prefix(folder), **options)

    def _listing(self, prefix: str, **options: str) -> Iterator[Any]:
        with self._errors():
            listing = self._client.get_paginator("list_objects_v2")
            yield from listing.paginate(Bucket=self._name, Prefix=prefix, **options)

    @contextmanager
    def _errors(self, ignoring: Sequence[str] = ()) -> Iterator[None]:
        """They are told by their code alone, as a store's own words can quote the request and its keys."""
        try:
            yield
        except (NoCredentialsError, PartialCredentialsError, ProfileNotFound):
            raise UsageError(f"There are no credentials for s3://{self._name}. {_KEYS_ADVICE}") from None
        except ClientError as error:
            if (code := error.response.get("Error", {}).get("Code")) in ignoring:
                return
            if code == "NoSuchBucket":
                raise UsageError(f"There is no bucket {self._name}. Create it, or check the location.") from None
            advice = _KEYS_ADVICE if code in _REFUSED else "Check the store, and repeat the call."
            raise ServiceError(f"s3://{self._name} answered {code}. {advice}") from None
        except (BotoCoreError, Boto3Error) as error:
            raise ServiceError(
                f"s3://{self._name} failed at {self.endpoint or 'Amazon S3'}: {type(error).__name__}. "
                "Check the store, and repeat the call."
            ) from None


@lru_cache(maxsize=8)
def _arrow(keys: tuple[str, str, str | None], endpoint: str | None, region: str, _process: int) -> S3FileSystem:
    key, secret, token = keys
    return S3FileSystem(
        access_key=key, secret_key=secret, session_token=token, region=region, endpoint_override=endpoint
    )


def _stored(name: str, found: Mapping[str, Any]) -> Stored:
    return Stored(name, found["Size"], found["LastModified"], found.get("ETag", "").strip('"'))


def _prefix(folder: ObjectPath) -> str:
    return f"{folder.key}/" if folder.key else ""


def _each(action: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The first runs alone, so that the threads find the client made."""
    first = [action(item) for item in items[:1]]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return [*first, *pool.map(action, items[1:])]
