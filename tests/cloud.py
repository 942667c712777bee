"""A project whose warehouse is on S3 and whose ledger is in PostgreSQL."""

import json

import psycopg

from tests.playground import Playground


class Cloud(Playground):
    """The environment must have the store's keys."""

    def __init__(self, root, s3, postgres, session=None):
        super().__init__(root, session)
        self.s3, self.warehouse, self.url = s3, s3.new_warehouse(), postgres.new_database()
        self.settings()

    def settings(self, **changes):
        stated = {"engine": self.engine, "warehouse": self.warehouse, "ledger": self.url, **changes}
        self.file("conf/wap.yml", json.dumps(stated))

    def location(self, table="orders"):
        return f"{self.warehouse}/{table}"

    def staged_batches(self, table="orders"):
        return sorted({key.split("/")[0] for key in self.s3.keys_under(f"{self.warehouse}/_wap/staging/{table}/")})

    def ledger(self, sql):
        with psycopg.connect(self.url) as connection:
            return connection.execute(sql).fetchall()
