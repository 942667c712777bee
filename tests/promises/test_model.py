"""The promises, checked after every call of two seeded simulations. WAP_SEEDS=100 runs more seeds of the first."""

import os

import pytest

from tests.iceberg import Iceberg
from tests.playground import Playground
from tests.promises.sender import WORLDS, tell_story
from tests.promises.simulation import Simulation
from wap.adapters.tables.delta import committer, link, snapshot
from wap.adapters.tables.iceberg.format import IcebergFormat
from wap.core.model.publication import Outcome
from wap.gate.audit import affected, repeats

STEPS = 30
SEEDS = range(int(os.environ.get("WAP_SEEDS", "2")))
FORMATS = pytest.mark.parametrize("project", [Playground, Iceberg], ids=["delta", "iceberg"])


def simulate(root, seed, project=Playground):
    with pytest.MonkeyPatch.context() as monkeypatch:
        simulation = Simulation(project(root / str(seed)), monkeypatch, seed)
        try:
            for _ in range(STEPS):
                simulation.step()
            simulation.finish()
        except Exception as error:
            error.add_note("\n".join([f"seed {seed}, after:", *simulation.told[-30:]]))
            raise
    return simulation


@FORMATS
@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold_under_crashes_and_races(tmp_path, seed, project):
    simulation = simulate(tmp_path, seed, project)
    assert simulation.model.tally.total() > 5
    assert "before commit" in simulation.faults.reached


def test_an_override_of_rows_that_are_published_and_added_to_ends(tmp_path):
    assert "override" in " ".join(simulate(tmp_path, 17, Iceberg).told)


def without_compare_and_swap(monkeypatch):
    """A commit that finds its version taken goes after the latest, as Delta's writers do by default."""
    write = link.write_commit

    def regardless(location, version, actions):
        while not write(location, version, actions):
            version += 1
        return True

    monkeypatch.setattr(link, "write_commit", regardless)


def without_fence(monkeypatch):
    """A publication is given up in the ledger alone."""
    given_up = set()

    def outcome_of(table, publication, writer):
        if publication.id in given_up:
            return Outcome(table.id if table else "", None, landed=False)
        return committer.outcome_of(table, publication, writer)

    monkeypatch.setattr(link.LinkCommitter, "fence", lambda self, table, publication: given_up.add(publication.id))
    monkeypatch.setattr("wap.adapters.tables.delta.format.outcome_of", outcome_of)


def without_requirements(monkeypatch):
    """An Iceberg commit is made again on the latest version, as PyIceberg's own would be."""
    commit = IcebergFormat.commit

    def regardless(table, base, publication, changes):
        commit(table, base, publication, changes)
        latest = table.snapshot()
        if table.outcome(latest, publication) is None:
            commit(table, latest, publication, changes)

    monkeypatch.setattr(IcebergFormat, "commit", regardless)


@pytest.mark.parametrize(
    ("take_out", "project", "first_seed", "broken"),
    [
        (without_requirements, Iceberg, 7, "lost or doubled|other rows than|does not pass|signals are not those"),
        (
            without_compare_and_swap,
            Playground,
            3,
            "lost or doubled|other rows than|older batch replaced|signals are not those",
        ),
        (without_fence, Playground, 11, "signals are not those|does not pass was published|lost or doubled"),
    ],
)
def test_the_simulation_fails_without(tmp_path, monkeypatch, take_out, project, first_seed, broken):
    take_out(monkeypatch)
    with pytest.raises(AssertionError, match=broken):
        for seed in range(first_seed, first_seed + 20):
            simulate(tmp_path, seed, project)


@FORMATS
@pytest.mark.parametrize("seed", range(len(WORLDS)))
def test_signalled_rows_are_what_the_sender_meant(tmp_path, seed, project):
    assert tell_story(tmp_path, seed, 40, project)["published"] > 5


@pytest.mark.parametrize(
    ("mode", "owner", "name", "stand_in"),
    [
        ("replace", affected, "neighbours", lambda *_: []),
        ("merge", affected, "shared_keys", lambda *_, **__: []),
        ("append", repeats.Repeats, "_judge", lambda *_: (None, False)),
        ("merge", snapshot, "publication_in", lambda _: {}),
    ],
    ids=["emptying", "moving keys", "finding repeats", "reading the log"],
)
def test_the_senders_story_fails_without(tmp_path, monkeypatch, mode, owner, name, stand_in):
    monkeypatch.setattr(owner, name, stand_in)
    with pytest.raises(AssertionError, match="not what was meant"):
        for seed in (seed for seed in range(200) if WORLDS[seed % len(WORLDS)]["mode"] == mode):
            tell_story(tmp_path / str(seed), seed, steps=40)
