"""Changes a Delta log by hand, as another writer or the passing of time would."""

import json
import os
import time

import pyarrow.parquet as pq
from deltalake import DeltaTable

DAY = 86_400


class Log:
    def __init__(self, table):
        self.table, self.folder = table, table / "_delta_log"

    def path(self, version):
        return self.folder / f"{version:020}.json"

    def versions(self):
        return sorted(int(path.stem) for path in self.folder.glob(f"{'[0-9]' * 20}.json"))

    def read(self, version):
        return [json.loads(line) for line in self.path(version).read_text().splitlines()]

    def write(self, version, actions):
        self.path(version).write_text("".join(json.dumps(action) + "\n" for action in actions))

    def commit(self, *actions):
        self.write(self.versions()[-1] + 1, [{"commitInfo": {"timestamp": int(time.time() * 1000)}}, *actions])

    def last(self, kind):
        return next(each[kind] for version in self.versions()[::-1] for each in self.read(version) if kind in each)

    def set(self, **properties):
        """A name leaves out `delta.`, and has _ for a dot."""
        metadata = self.last("metaData")
        metadata["configuration"] |= {f"delta.{name.replace('_', '.')}": value for name, value in properties.items()}
        self.commit({"metaData": metadata})

    def add_column(self, name, type_, *actions):
        metadata = self.last("metaData")
        schema = json.loads(metadata["schemaString"])
        schema["fields"].append({"name": name, "type": type_, "nullable": True, "metadata": {}})
        self.commit(*actions, {"metaData": {**metadata, "schemaString": json.dumps(schema)}})

    def fill_to(self, version):
        while self.versions()[-1] < version:
            self.commit()

    def age(self, days):
        for path in self.folder.iterdir():
            os.utime(path, (path.stat().st_mtime - days * DAY,) * 2)

    def checkpoint(self):
        DeltaTable(self.table).create_checkpoint()

    def checkpointed(self, version, kind):
        return pq.read_table(self.folder / f"{version:020}.checkpoint.parquet")[kind].drop_null().to_pylist()

    def drop_before(self, version):
        for path in self.folder.glob("0*"):
            if int(path.name[:20]) < version:
                path.unlink()


def protocol(readers=(), writers=()):
    named = {"readerFeatures": [*readers]} if readers else {}
    versions = {"minReaderVersion": 3 if readers else 1, "minWriterVersion": 7}
    return {"protocol": {**versions, **named, "writerFeatures": [*readers, *writers]}}
