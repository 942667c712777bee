"""Source files in a bucket. They are fetched, as their reader works on one machine."""

import logging
import shutil
from pathlib import Path

from wap.adapters.storage import store
from wap.core.errors import UsageError
from wap.core.location import ObjectPath

log = logging.getLogger(__name__)


def fetch(source: ObjectPath, folder: Path) -> Path:
    """Returns the copy of the file, or of the folder."""
    bucket, copy = store(source), folder / (source.name or source.bucket)
    is_file = source.key and bucket.sizes([source]) != [None]
    if not (names := [""] if is_file else [file.path for file in bucket.files(source)]):
        raise UsageError(f"{source} does not exist. Check the path.")
    for name in names:
        if not (target := copy / name).resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{source / name} has a name that no file could have. Rename it.")
        log.info("Fetching %s", source / name)
        target.parent.mkdir(parents=True, exist_ok=True)
        with bucket.open(source / name) as remote, target.open("wb") as local:
            shutil.copyfileobj(remote, local, 8 * 2**20)
    return copy
