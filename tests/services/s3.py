"""SeaweedFS as an S3 server."""

import json
import shutil
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.services.process import HOST, Server, free_ports, listens

KEY, SECRET = "WAPTESTACCESSKEY", "wap/test+secret-key"
ROLE_KEYS = [f"WAPTESTROLEKEY{number:02}" for number in range(60)]  # with the same secret
BUCKET = "lake"


class S3:
    def __init__(self, folder):
        names = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self._port = ports["-s3.port"]
        self.endpoint = f"http://{HOST}:{self._port}"
        keys = [{"accessKey": key, "secretKey": SECRET} for key in (KEY, *ROLE_KEYS)]
        identity = {"name": "wap", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        serve = [
            *(_binary(), "server", "-s3", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
            *(f"{name}={port}" for name, port in ports.items()),
            *("-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.peers=none"),
            *("-master.volumeSizeLimitMB=512", "-volume.max=30", "-volume.preStopSeconds=0", "-volume.minFreeSpace=0"),
        ]
        # Asked to stop, it can linger until it is killed.
        self.server = Server(serve, folder / "log", self._is_ready, stop_seconds=2, cwd=folder)
        quick = Config(retries={"total_max_attempts": 1}, read_timeout=30)
        session = boto3.Session(KEY, SECRET, region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.endpoint, config=quick)

    @property
    def environment(self):
        keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": "us-east-1"}
        return {**keys, "AWS_ENDPOINT_URL": self.endpoint, "AWS_ALLOW_HTTP": "true"}

    def new_warehouse(self):
        return f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}"

    def keys_under(self, uri):
        prefix = uri.removeprefix(f"s3://{BUCKET}/")
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [found["Key"].removeprefix(prefix) for page in pages for found in page.get("Contents", ())]

    def _is_ready(self):
        with suppress(BotoCoreError, ClientError):
            if listens(self._port):
                if not self.client.list_buckets().get("Buckets"):
                    self.client.create_bucket(Bucket=BUCKET)
                self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
                return True
        return False


@contextmanager
def running_s3():
    with tempfile.TemporaryDirectory(prefix="wap-s3-") as folder:
        s3 = S3(Path(folder))
        with s3.server:
            yield s3


def _binary():
    if found := shutil.which("weed") or shutil.which("weed", path=Path(sys.prefix, "seaweedfs/bin")):
        return found
    raise RuntimeError("SeaweedFS is not installed. Run: make services")
