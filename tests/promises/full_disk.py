"""Runs on a small file system of its own, in the folder given. Each call meets a disk with a little more room."""

import json
import os
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.playground import D1, Playground, orders

PAGE = 4096
play, outcomes = Playground(Path(sys.argv[1])), Counter()
play.contract(mode="append")
play.send(orders({D1: [0]}))
filler = play.root / "filler"


def leave_free(pages):
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(256 * PAGE))
    os.truncate(filler, filler.stat().st_size - pages * PAGE)


for id_, pages in enumerate(range(0, 48, 3), 1):
    source = play.csv(orders({D1: [id_]}))
    leave_free(pages)
    result = play.wap("run", "orders", source)
    outcomes[result.status] += 1
    assert result.status == 0 or (result.status == 3 and "epeat the call" in result.err), result.err
    assert play.ids()[D1] in (list(range(id_ + 1)), list(range(id_ + (result.status == 0))))
    filler.unlink()
    assert play.wap("run", "orders", source).status == 0
    assert play.ids() == {D1: list(range(id_ + 1))}
    assert play.signals()[str(D1)]["rows"] == play.mirrored()[str(D1)]["rows"] == id_ + 1
print(json.dumps(outcomes))
