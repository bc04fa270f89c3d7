"""A model's findings and the user's corrections, as the tables show them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import trackmine
from tests.runs import COLOURS, Thing, build_run
from trackmine import TrackmineError
from trackmine.store.context_crops import read_context_crops
from trackmine.store.corrections import Draw, SetBox, Split, Trim, correct
from trackmine.store.findings import Finding, read_record, write_findings
from trackmine.store.names import Decision
from trackmine.store.track_rows import TrackBox, TrackCrop

BOX = (100.0, 100.0, 120.0, 130.0)
THINGS = [Thing("car", "car", score=0.5, box=(200, 10, 260, 50), frames=range(20)), Thing("bin", kind=2)]


@pytest.fixture
def run(tmp_path):
    return build_run(tmp_path, THINGS)


def path(frames, box=BOX):
    return [TrackBox(frame, box) for frame in frames]


def added(track_id, frames=range(3), label="cone"):
    return Finding(track_id, label, 0.75, "m", path(frames), [TrackCrop(frames[0], BOX, b"found")], np.ones(16))


def rows(run, sql, **options):
    with run.connect(**options) as connection:
        return connection.sql(sql).fetchall()


def extents(run, **options):
    """Each track's frames, once it is checked that its tables agree with each other."""
    with run.connect(**options) as connection:
        sql = "SELECT track_id, list(frame ORDER BY frame) FROM observations GROUP BY ALL"
        frames = dict(connection.sql(sql).fetchall())
        tracks = connection.sql(
            """
            SELECT track_id, first_frame, last_frame, frame_count FROM tracks AS t
            JOIN crops USING (track_id, crop) JOIN embeddings USING (track_id) JOIN categories USING (track_id)
            WHERE frame = representative_frame
            """
        ).fetchall()
        assert connection.sql("SELECT count(*) FROM tracks").fetchall() == [(len(frames),)]
    assert sorted(tracks) == sorted((track, own[0], own[-1], len(own)) for track, own in frames.items())
    return frames


def edit(run, *changes):
    with run.connect() as connection:
        return correct(connection, run, changes)


def test_findings_add_extend_and_label_tracks_and_can_be_left_out(run):
    mined = extents(run)
    write_findings(run, "street", [added("new"), Finding("bin", "cone", 0.5, "m", path(range(2, 15)))], "first")
    assert extents(run) == mined | {"new": [0, 1, 2], "bin": list(range(2, 15))}
    sql = "SELECT track_id, category, source, confidence, model FROM categories ORDER BY 1"
    assert rows(run, sql) == [
        ("bin", "cone", "model", 0.5, "m"),
        ("car", "car", "oracle", 0.5, None),
        ("new", "cone", "model", 0.75, "m"),
    ]
    assert (extents(run, findings=False), read_record(run, "street")) == (mined, "first")
    assert rows(run, sql, findings=False)[0] == ("bin", None, None, None, None)
    for table in ("tracks", "observations", "crops", "embeddings"):
        assert "new" in pl.read_parquet(f"{run.root}/{table}/*.parquet")["track_id"]
        assert "new" in set(pd.read_parquet(f"{run.root}/{table}").track_id)


def test_a_tightened_box_keeps_its_mask(run):
    write_findings(run, "street", [Finding("bin", "cone", 0.5, "m", path([5, 6], (31, 21, 59, 59)))], "")
    assert rows(run, "SELECT frame, x1 FROM observations WHERE track_id = 'bin' AND mask IS NOT NULL") == [(5, 31)]


def test_new_findings_replace_the_old_but_for_what_the_user_touched(run):
    write_findings(run, "street", [added(each) for each in ("named", "rejected", "moved", "plain")], "")
    edit(run, Decision("named", "named", "post"), Decision("rejected", "rejected"), SetBox("moved", 1, (1, 1, 9, 9)))
    write_findings(run, "street", [added("other"), Finding("named", "cone", 0.9, "m2", path(range(5)))], "")
    assert rows(run, "SELECT track_id, category, source FROM categories WHERE track_id > 'd' ORDER BY 1") == [
        ("moved", "cone", "model"),
        ("named", "post", "user"),
        ("other", "cone", "model"),
        ("rejected", None, "user"),
    ]
    assert extents(run)["named"] == list(range(5))
    assert rows(run, "SELECT frame FROM observations WHERE track_id = 'moved' AND x1 = 1") == [(1,)]
    assert extents(run, findings=False).keys() == {"bin", "car", "named", "rejected", "moved"}


def test_each_correction_is_one_edit_that_can_be_undone_and_redone(run):
    states = [extents(run)]
    [drawn] = edit(run, Draw("street", "cone", path([3, 4]), [TrackCrop(4, BOX, b"drawn")], np.ones(16))).tracks
    states.append(states[-1] | {drawn: [3, 4]})
    edit(run, SetBox(drawn, 5, BOX), SetBox("bin", 5, None), Decision("car", "named", "van"))
    states.append(states[-1] | {drawn: [3, 4, 5], "bin": [0, 1, 2, 3, 4, 6, 7, 8, 9]})
    [tail] = edit(run, Split("car", 8)).tracks
    states.append(states[-1] | {"car": list(range(8)), tail: list(range(8, 20))})
    edit(run, Trim(tail, 12, 13), *(SetBox(drawn, frame, None) for frame in (3, 4, 5)))
    states.append({track: own for track, own in states[-1].items() if track != drawn} | {tail: [12, 13]})
    assert rows(
        run, f"SELECT label, category FROM tracks JOIN categories USING (track_id) WHERE track_id = '{tail}'"
    ) == [("car", "van")]
    for state in states[:0:-1]:
        assert extents(run) == state
        trackmine.undo(run)
    assert extents(run) == states[0]
    trackmine.redo(run)
    assert extents(run) == states[1]
    assert rows(run, "SELECT track_id, name FROM categories WHERE source = 'user'") == [(drawn, "cone")]


def test_corrections_hold_over_later_findings(run):
    edit(run, Trim("bin", 0, 6), SetBox("bin", 2, (1, 1, 9, 9)))
    write_findings(run, "street", [Finding("bin", "cone", 0.5, "m", path(range(20)))], "")
    assert extents(run)["bin"] == list(range(7))
    assert rows(run, "SELECT x1 FROM observations WHERE track_id = 'bin' AND frame < 4 ORDER BY frame") == [
        (100,), (100,), (1,), (100,)
    ]  # fmt: skip


def test_a_pinned_connection_follows_corrections_and_findings(run):
    sql = "SELECT track_id, frame_count FROM tracks ORDER BY 1"
    with run.connect(pinned=True) as connection:
        seen = run.version()
        correct(connection, run, [Trim("bin", 0, 6)], seen)
        with pytest.raises(TrackmineError, match="changed meanwhile"):
            correct(connection, run, [Trim("bin", 0, 2)], seen)
        edit(run, Trim("car", 0, 14))
        assert run.refresh(connection) == ["bin", "car"]
        assert connection.sql(sql).fetchall() == [("bin", 7), ("car", 15)]
        write_findings(run, "street", [added("new")], "")
        assert run.refresh(connection) is None
        assert connection.sql(sql).fetchall() == [("bin", 7), ("car", 15), ("new", 3)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (SetBox("bin", 99, BOX), "no frame 99"),
        (SetBox("bin", 1, (5, 5, 5, float("nan"))), "no area"),
        (SetBox("nope", 1, BOX), "no track 'nope'"),
        (Split("bin", 0), "no boxes on one side"),
        (Trim("bin", 15, 18), "no box from frame 15"),
    ],
)
def test_a_correction_that_cannot_be_made_saves_nothing(run, change, message):
    with pytest.raises(TrackmineError, match=message):
        edit(run, Decision("car", "junk"), change)
    assert not len(run.table("names")) + len(run.table("corrections"))


def test_a_crop_without_context_is_cut_from_its_keyframe(run):
    with run.connect() as connection:
        [crop] = read_context_crops(connection.cursor(), ["bin"])
    pixels = np.asarray(Image.open(io.BytesIO(crop.jpeg)), int)
    rows, columns = np.nonzero(np.abs(pixels - COLOURS[2]).max(-1) < 50)
    shown = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) / len(pixels)
    assert (crop.frame, pixels.shape[0]) == (5, pixels.shape[1])
    assert shown == pytest.approx(crop.box, abs=0.05)
