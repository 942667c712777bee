"""The profiles that one audit made."""

from collections.abc import Iterator

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.schema import verdicts
from wap.core.profile.model import Profile

_PAGE = 500  # a backfill's profiles need not all be in memory, and no read keeps writers waiting


class AuditProfiles(Records):
    def of(self, audit: str) -> Iterator[Profile]:
        key = verdicts.c.partition_key
        own = sa.select(key, verdicts.c.profile).where(verdicts.c.audit == audit, verdicts.c.profile.is_not(None))
        page = own.order_by(key).limit(_PAGE)
        found = self._select(page)
        while found:
            yield from (Profile.from_json(row.profile) for row in found)
            found = self._select(page.where(key > found[-1].partition_key))
