"""Makes each step at which wap changes storage or the ledger a place where it can crash, or be overtaken."""

from contextlib import contextmanager

from wap.adapters.ledger.database import Database
from wap.adapters.storage.disk import Disk
from wap.adapters.tables.iceberg.catalog import CatalogTable


class Crash(BaseException):
    pass


class Faults:
    """A step has two points: just before it and just after."""

    def __init__(self, monkeypatch, also=()):
        self._armed, self._count, self.reached = None, 0, set()
        self._always = None
        for name in ("create", "link", "remove", "write", *also):
            monkeypatch.setattr(Disk, name, self._around(name, getattr(Disk, name)))
        for name in ("create", "commit"):
            monkeypatch.setattr(CatalogTable, name, self._around("commit", getattr(CatalogTable, name)))
        writing = Database.writing

        @contextmanager
        def transaction(database, *tables):
            self._pass("before ledger")
            with writing(database, *tables) as connection:
                yield connection
            self._pass("after ledger")

        monkeypatch.setattr(Database, "writing", transaction)

    @contextmanager
    def at(self, point, action):
        """`point` is a count of points, or a point's name. The action runs once, and may set a fault of its own."""
        outer, self._armed, self._count = (self._armed, self._count), (point, action), 0
        try:
            yield
        finally:
            self._armed, self._count = outer

    @contextmanager
    def at_each(self, action):
        """Runs the action at every point."""
        self._always = action
        try:
            yield
        finally:
            self._always = None

    def _around(self, name, original):
        def step(disk, path, *rest):
            kind = "commit" if name == "create" and path.parts[-3] == "orders" and "_wap" not in path.parts else name
            self._pass(f"before {kind}")
            result = original(disk, path, *rest)
            self._pass(f"after {kind}")
            return result

        return step

    def _pass(self, name):
        self._count += 1
        if self._always:
            self._always()
        if self._armed and self._armed[0] in (name, self._count):
            action, self._armed = self._armed[1], None
            self.reached.add(name)
            action()
