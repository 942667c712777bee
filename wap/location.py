"""Where a table or a file is: on a file system, or in an S3 bucket."""

from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import unquote, urlsplit

from wap.errors import Unsupported, UsageError

S3_SCHEMES = ("s3", "s3a", "s3n")


@dataclass(frozen=True, repr=False)
class Access:
    """What the settings say about S3. The environment supplies the rest."""

    endpoint: str | None = None
    region: str | None = None
    access_key_id: str | None = None
    secret_access_key: str | None = None
    session_token: str | None = None


@dataclass(frozen=True, order=True)
class ObjectPath:
    bucket: str
    key: str
    access: Access = field(compare=False, repr=False)

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


Location = Path | ObjectPath


def locate(stated: str, base: Path, access: Access) -> Location:
    """`base` is what a relative path starts from."""
    scheme, marked, rest = stated.partition("://")
    place: Location
    if not marked or scheme == "file":
        place = (base / Path(unquote(urlsplit(stated).path) if marked else stated).expanduser()).resolve()
    elif scheme.lower() in S3_SCHEMES:
        bucket, _, key = rest.partition("/")
        if "@" in bucket or ":" in bucket or not bucket or ".." in key.split("/") or set(key) & set("?#"):
            raise UsageError("Write an S3 location as s3://BUCKET/FOLDER. Its server and keys go under storage.")
        place = ObjectPath(bucket, "/".join(PurePosixPath(key.strip("/")).parts), access)
    else:
        raise Unsupported(f"wap does not reach {scheme}:// storage. Use s3://, or a local or mounted path.")
    if unquote(str(place)) != str(place):  # delta-rs decodes it twice, and would write to another folder
        raise UsageError(f"A table cannot live in {place}, as Delta reads a % and two digits as an escape. Move it.")
    return place


def overlap(one: Location, other: Location) -> bool:
    first, second = (PurePosixPath(str(place)) for place in (one, other))
    return first.is_relative_to(second) or second.is_relative_to(first)
