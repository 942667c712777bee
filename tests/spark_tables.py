"""Delta tables that only Spark can make, or read."""

from tests.playground import D1, D2

COLUMNS = "day DATE, id BIGINT, zip STRING, amount DECIMAL(10, 2)"


class SparkTable:
    def __init__(self, play, folder=None):
        self.session, self.path = play.session, folder or play.location()
        self.name = f"delta.`{self.path}`"

    def sql(self, statement):
        """`{}` stands for the table."""
        return self.session.sql(statement.format(self.name))

    def create(self, layout="PARTITIONED BY (day)", columns=COLUMNS, **settings):
        """A setting's name leaves out `delta.`, and has _ for a dot."""
        stated = ", ".join(f"'delta.{name.replace('_', '.')}' = '{value}'" for name, value in settings.items())
        self.sql(f"CREATE TABLE {{}} ({columns}) USING delta {layout} {f'TBLPROPERTIES ({stated})' * bool(stated)}")
        return self

    def insert(self, first=(), second=()):
        """Ids of the first and the second day, in one file if the layout allows."""
        rows = (f"(DATE '{day}', {id_}, '10001', 5)" for day, ids in ((D1, first), (D2, second)) for id_ in ids)
        self.sql(f"INSERT INTO {{}} SELECT /*+ COALESCE(1) */ * FROM VALUES {', '.join(rows)}")
        return self

    def ids(self):
        found = {}
        for day, id_ in sorted(self.sql("SELECT day, id FROM {}").collect()):
            found.setdefault(day, []).append(id_)
        return found
