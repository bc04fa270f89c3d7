"""The job of a killed launcher lives on, and publishes a sequence while the next command does."""

from dataclasses import replace

import pytest

import trackmine
from tests.faults.mining import tables
from trackmine.cli.main import main
from trackmine.mining.publishing import write_tables
from trackmine.mining.stitching import label_tracks, stitch_tracks
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.tables import MINED_TABLES
from trackmine.store.mining_store import MiningStore

# Before it reads a shard, as its files are about to appear, and once they have.
MOMENTS = ["result", "unpublish", "mark_published"]


def publish_with_a_pause(work, moment, meanwhile):
    waiting = [meanwhile]

    def paused(self, *arguments):
        if waiting:
            waiting.pop()()
        return getattr(MiningStore, moment)(self, *arguments)

    publish_on(type("PausedWork", (MiningStore,), {moment: paused})(work.run))
    assert not waiting


def publish_on(work):
    manifest = work.run.manifest
    settings, version = MiningSettings.parse(manifest.settings), work.table_version(manifest.sequences[0])
    write_tables(label_tracks(stitch_tracks(version, work, settings), settings), work, settings)


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_job_that_started_from_fewer_shards_does_not_undo_a_later_one(mined, expected, moment):
    work = MiningStore(trackmine.open_run(mined))
    mark = mined / "work/done" / work.plans()[0].spans[1].digest
    aside = mark.rename(mined / "aside")

    def mine_the_rest():
        aside.rename(mark)
        publish_on(work)

    publish_with_a_pause(work, moment, mine_the_rest)
    assert tables(mined) == expected
    assert not work.unpublished()


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_job_does_not_bring_back_a_recording_that_was_replaced_meanwhile(mined, moment):
    work = MiningStore(trackmine.open_run(mined))
    publish_with_a_pause(work, moment, lambda: work.retire(work.run.manifest.sequences[0].fingerprint))
    assert tables(mined) == {name: [] for name in MINED_TABLES}


def test_tracks_that_a_dying_job_took_away_are_restored_in_spite_of_anothers_marker(clip, mined, expected):
    (mined / "tracks" / f"{trackmine.open_run(mined).manifest.sequences[0].fingerprint}.parquet").unlink()
    assert trackmine.mine(clip, mined).published == ["street"]
    assert tables(mined) == expected


def test_status_names_tables_that_a_dying_job_left_outdated(mined, capsys):
    work = MiningStore(trackmine.open_run(mined))
    version = work.table_version(work.run.manifest.sequences[0])
    assert not trackmine.status(mined).outdated
    with work.table_writer(replace(version, key="earlier"), "observations"):
        pass
    assert main(["status", str(mined)]) == 0
    assert "Outdated tables, which the same `mine` command writes again:\n  street" in capsys.readouterr().out
