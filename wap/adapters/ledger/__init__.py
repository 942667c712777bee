"""The SQL database of batches, audits, publications, signals, incidents and events."""

from wap.adapters.ledger.audits import Audits
from wap.adapters.ledger.batches import Batches, Parts
from wap.adapters.ledger.budgets import Budgets
from wap.adapters.ledger.database import Database
from wap.adapters.ledger.decisions import Decisions
from wap.adapters.ledger.erasures import Erasures
from wap.adapters.ledger.events import Deliveries, Events
from wap.adapters.ledger.files import Files
from wap.adapters.ledger.history import History, Mutes
from wap.adapters.ledger.incidents import Incidents
from wap.adapters.ledger.intake import Cleanings, Columns, Shapes
from wap.adapters.ledger.partition_versions import PartitionVersions
from wap.adapters.ledger.profiles import AuditProfiles
from wap.adapters.ledger.publications import Publications, RecoveredPublications
from wap.adapters.ledger.redacting import Redacting
from wap.adapters.ledger.scrubbing import Scrubbing
from wap.adapters.ledger.signals import Signals
from wap.adapters.ledger.streams import Streams
from wap.adapters.ledger.upstream import Inputs, UpstreamRecords
from wap.core.errors import UsageError
from wap.core.model.batch import Batch


class Ledger:
    """One table's records. Each method is one transaction, which also appends the events that it causes."""

    def __init__(self, database: Database, table: str) -> None:
        self.table, self.writer = table, f"wap:{database.ledger_id}:{table}"
        self.batches = Batches(database, table)
        self.parts = Parts(database, table)
        self.shapes = Shapes(database, table)
        self.cleanings = Cleanings(database, table)
        self.columns = Columns(database, table)
        self.audits = Audits(database, table)
        self.budgets = Budgets(database, table)
        self.profiles = AuditProfiles(database, table)
        self.publications = Publications(database, table)
        self.recovered = RecoveredPublications(database, table)
        self.versions = PartitionVersions(database, table)
        self.signals = Signals(database, table)
        self.streams = Streams(database, table)
        self.incidents = Incidents(database, table)
        self.decisions = Decisions(database, table)
        self.inputs = Inputs(database, table)
        self.upstream = UpstreamRecords(database, table)
        self.files = Files(database, table)
        self.history = History(database, table)
        self.scrubbing = Scrubbing(database, table)
        self.erasures = Erasures(database, table)
        self.redacting = Redacting(database, table)
        self.mutes = Mutes(database, table)
        self.events = Events(database, table)
        self.deliveries = Deliveries(database, table)

    def batch(self, id_: str) -> Batch:
        """Returns the batch with this id, or raises a UsageError that names the latest ones."""
        if batch := self.batches.find(id_):
            return batch
        recent = ", ".join(batch.id for batch in self.batches.recent(3))
        advice = f"Its latest are {recent}." if recent else f"Stage one with: wap write {self.table} SOURCE"
        raise UsageError(f"{self.table} has no batch {id_}. {advice}")
