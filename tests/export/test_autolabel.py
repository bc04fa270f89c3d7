"""`autolabel`, which adds a detector's objects to a run."""

import shutil
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import trackmine
from tests.cluster.services import free_ports
from tests.export.bins import BINS, FOOTAGE, LOOSE, added, boxes, sources, truth
from tests.export.stand_in import LOOK_ALIKE, ColourDetector
from tests.faults.mining import kill_tree, wait_for
from tests.runs import Thing, build_run
from trackmine import TrackmineError
from trackmine.cli.main import main
from trackmine.export.frame_choice import NO_RECORDING
from trackmine.store.edits import Approve, ApprovedBox, SetBox
from trackmine.store.saving import record


def test_it_adds_the_missed_refines_the_named_recognises_the_unknown_and_obeys_verdicts(run, stand_in, capsys):
    assert main(["autolabel", str(run.root), "--steps", "7"]) == 0
    assert boxes(run, "bin") == truth(BINS)
    [new] = added(run)
    assert sources(run) == {
        "named": ("bin", "user"),
        "unnamed": ("bin", "model"),
        new: ("bin", "model"),
        "poster": (None, "user"),
        "car": ("car", "oracle"),
        "sign": (None, None),
    }
    assert stand_in.trainings[0].steps == 7
    assert "on 40 frames" in capsys.readouterr().out


def test_a_second_call_replaces_the_findings_and_prunes_the_detections(run, stand_in):
    def stored():
        return set((run.work / "autolabel/detected").names())

    trackmine.autolabel(run, stand_in.model(bin=2))
    [new], first = added(run), stored()
    assert (trackmine.autolabel(run, stand_in.model(bin=2)).frames, added(run), stand_in.linked) == (
        0,
        [new],
        ["street"],
    )
    trackmine.autolabel(run, stand_in.model(notice=3))
    assert (boxes(run, "bin"), boxes(run, "notice")) == (truth([LOOSE]), truth([FOOTAGE["sign"]]))
    assert new not in sources(run)
    assert len(stored()) == len(first) == len(first - stored()) == 2


def test_no_later_detector_changes_what_the_user_accepted_corrected_rejected_or_approved(run, stand_in, monkeypatch):
    trackmine.autolabel(run)
    [new] = added(run)
    trackmine.name(run, verdict="rejected", tracks=new)
    approved = Approve("street", 2, "bin", [ApprovedBox((15, 11, 33, 39))])
    record(run, [SetBox("unnamed", 5, None), SetBox("named", 0, (1, 2, 30, 40)), approved])
    decided = boxes(run, "bin")
    assert set(decided) - set(truth(BINS[:2])) == {(0, 1, 2, 30, 40), (2, 15, 11, 33, 39)}
    detect = ColourDetector._detect

    def loosely(detector, image):
        found = detect(detector, image)
        found.boxes[:, 2] += 5
        return found

    monkeypatch.setattr(ColourDetector, "_detect", loosely)
    for model in (stand_in.model(bin=2, notice=3), stand_in.model(notice=3)):
        trackmine.autolabel(run, model)
        assert (boxes(run, "bin"), sources(run)[new][0]) == (decided, None)


def test_a_given_model_relabels_the_oracles_tracks_but_not_the_users(run, stand_in):
    trackmine.autolabel(run, stand_in.model(van=0, barrel=2))
    assert (sources(run)["car"], sources(run)["named"]) == (("van", "model"), ("bin", "user"))
    assert boxes(run, "barrel") == truth(BINS[1:])


def test_a_failure_keeps_the_earlier_findings_and_the_same_command_carries_on(run, stand_in, capsys):
    trackmine.autolabel(run, stand_in.model(notice=3))
    stand_in.fails_on = 35
    assert main(["autolabel", str(run.root)]) == 1
    stand_in.fails_on = None
    assert "frames 32 to 39" in capsys.readouterr().out
    assert boxes(run, "notice")
    assert trackmine.autolabel(run).frames == 8
    assert boxes(run, "bin") == truth(BINS)


def test_a_detector_that_is_not_usable_labels_nothing(run, stand_in, tmp_path):
    stand_in.usable = False
    with pytest.raises(TrackmineError, match="Name more"):
        trackmine.autolabel(run)
    with pytest.raises(TrackmineError, match="nothing was exported"):
        trackmine.export(run, tmp_path / "out", complete=True)
    assert not (tmp_path / "out").exists()
    assert boxes(run, "bin") == truth([LOOSE])


def test_several_classes_are_found_in_a_run_that_was_never_mined_and_get_crops_and_embeddings(run, stand_in):
    for table in ("tracks", "observations", "crops", "embeddings", "keyframes", "names"):
        for file in Path(run.root.path, table).glob("[!e]*.parquet"):
            file.unlink()
    done = trackmine.autolabel(run, stand_in.model(bin=2, notice=3))
    assert {name: own.added for name, own in done.classes.items()} == {"bin": 4, "notice": 1}
    assert boxes(run, "bin") == truth([*BINS, FOOTAGE["poster"]])
    rows = run.query("SELECT crop, embedding FROM tracks JOIN embeddings USING (track_id)").to_pylist()
    assert [(row["crop"][:2], round(np.linalg.norm(row["embedding"]), 2)) for row in rows] == [(b"\xff\xd8", 1)] * 5


@pytest.fixture(params=["local", pytest.param("portable", marks=pytest.mark.cluster)])
def flags(request):
    """Beam's flags for this machine, or for a job service with an external worker pool, as Flink has."""
    if request.param == "local":
        yield []
        return
    jobs, pool = free_ports(2)
    program = [sys.executable, "-P", Path(__file__).parents[1] / "cluster/beam_servers.py"]
    with ExitStack() as stack:
        for words in (["jobs", jobs, pool], ["workers", pool]):
            stack.callback(kill_tree, server := psutil.Popen([*program, *map(str, words)]))
            wait_for(server.net_connections, server)
        external = ["--environment_type=EXTERNAL", f"--environment_config=127.0.0.1:{pool}"]
        yield ["--runner=PortableRunner", f"--job_endpoint=127.0.0.1:{jobs}", *external]


def test_a_real_detector_labels_a_run_of_format_version_1_in_a_supervised_worker(tmp_path, flags):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/v1.zip", tmp_path)
    run = trackmine.open_run(tmp_path / "run")
    moved = run.manifest.sequences[0].model_copy(update={"uri": str(tmp_path / "street")})
    (tmp_path / "run/manifest.json").write_text(
        run.manifest.model_copy(update={"sequences": [moved]}).model_dump_json()
    )
    for table in ("tracks", "observations", "crops", "embeddings"):  # as if mining had missed the bicycle
        for file in (tmp_path / "run" / table).iterdir():
            pq.write_table(pq.read_table(file, filters=[("track_id", "!=", "t2ffe721995dbee2")]), file)
    done = trackmine.autolabel(run, tmp_path / "model", workers=1, beam_options=flags)
    assert (done.frames, done.problems) == (8, [])
    assert sorted(sources(run).values()) == [("Türschwelle", "user"), ("bicycle", "model")]
    detected = pq.read_table(tmp_path / "found.parquet", filters=[("score", ">", 0.5)]).to_pylist()
    expected = [[row[column] for column in ("frame", "x1", "y1", "x2", "y2")] for row in detected]
    assert np.allclose(boxes(run, "bicycle"), expected, atol=1.5)
    assert len(run.table("embeddings")) == 2


def test_a_recording_that_is_gone_is_named_and_the_others_are_done(stand_in, tmp_path):
    run = build_run(tmp_path, [Thing(day, kind=2, frames=range(2), sequence=day) for day in ("monday", "tuesday")])
    trackmine.name(run, "bin", tracks=["monday", "tuesday"])
    monday, tuesday = run.manifest.sequences
    shutil.rmtree(monday.uri)
    run.save_manifest(
        run.manifest.model_copy(update={"sequences": [monday.model_copy(update={"missing": True}), tuesday]})
    )
    summary = trackmine.export(run.root.uri, tmp_path / "out")
    assert (summary.frames, summary.left_out, summary.incomplete) == ({"train": 1}, {NO_RECORDING: 1}, {})
    assert [problem.uri for problem in trackmine.autolabel(run).problems] == [monday.uri]


def test_two_named_tracks_on_one_object_label_it_once_and_can_still_be_reviewed(tmp_path, stand_in):
    thing = FOOTAGE["named"]
    run = build_run(tmp_path, [thing, replace(thing, id="twin")], footage=[thing])
    trackmine.name(run, "bin", tracks=["named", "twin"])
    trackmine.autolabel(run, stand_in.model(bin=2))
    assert (boxes(run, "bin"), set(sources(run).values())) == (truth([thing]), {("bin", "user")})
    assert trackmine.report(run).exists()
    trackmine.name(run, "bin", tracks=["named", "twin"])
    assert (boxes(run, "bin"), len(run.query("FROM kept_tracks"))) == (truth([thing]), 2)


@pytest.mark.parametrize(("kind", "returned"), [(2, range(30, 40)), (LOOK_ALIKE, range(0))])
def test_an_object_keeps_its_track_across_an_occlusion_and_gets_no_box_while_hidden(tmp_path, stand_in, kind, returned):
    before = FOOTAGE["unnamed"]
    after = replace(before, kind=kind, frames=range(30, 40), box=before.box_at(30))
    run = build_run(tmp_path, [FOOTAGE["car"]], footage=[FOOTAGE["car"], before, after])
    trackmine.autolabel(run, stand_in.model(bin=2))
    assert (len(added(run)), boxes(run, "bin")) == (1, truth([before]) + truth([after], returned))
