"""A class keeps its identity when it is renamed or merged."""

import pytest

import trackmine
from tests.runs import Thing, build_run
from tests.store.test_names import column
from tests.store.test_overlays import added
from trackmine.store.edits import Decision, Rename
from trackmine.store.findings import Finding, write_findings
from trackmine.store.saving import record, save_edit


def members(run, name):
    return sorted(track for track, category in column(run, "category").items() if category == name)


@pytest.mark.parametrize(
    "picks",
    [{"cluster": 0}, {"cluster": [0, 1]}, {"where": "name = 'bin'"}, {"tracks": ["a3", "a4", "a5"]}],
    ids=str,
)
def test_dropped_crops_and_junk_stay_out_of_a_class_that_is_renamed_or_merged(run, picks):
    trackmine.name(run, verdict="rejected", tracks="a0")
    trackmine.name(run, "bin", cluster=0)
    record(run, [Decision("a1", "rejected"), Decision("a2", "junk")])
    trackmine.name(run, "post", **picks)
    predicted = [Finding(track, "bin", 0.9, "old model") for track in ("a0", "a1", "a2", "odd0")]
    write_findings(run, "street", predicted, "")
    assert [track for track in members(run, "post") if track[0] != "b"] == ["a3", "a4", "a5", "odd0"]
    assert members(run, "bin") == []


def test_renaming_the_oracles_class_overrides_no_verdict(run):
    trackmine.name(run, verdict="rejected", tracks="car1")
    assert trackmine.rename(run, "car", "vehicle").summary == "renamed 'car' to 'vehicle'"
    assert (members(run, "vehicle"), column(run, "rejected")["car1"]) == (["car0"], ["vehicle"])


def test_naming_all_tracks_of_the_oracles_class_overrides_no_verdict(run):
    trackmine.name(run, verdict="rejected", tracks="car1")
    trackmine.name(run, "vehicle", where="label = 'car'")
    assert (members(run, "vehicle"), column(run, "rejected")["car1"]) == (["car0"], ["car", "vehicle"])


def test_later_video_follows_a_renamed_class_only_if_that_was_the_oracles(tmp_path):
    things = [Thing("car", "car", frames=range(1)), Thing("odd", frames=range(1))]
    run = build_run(tmp_path, things)
    trackmine.name(run, "person", tracks="odd")
    record(run, [Rename("car", "vehicle"), Rename("person", "statue")])
    later = [Thing(f"later {label}", label, frames=range(1), sequence="yard") for label in ("car", "person")]
    run = build_run(tmp_path, things + later)
    assert column(run, "category") == {
        "car": "vehicle",
        "later car": "vehicle",
        "odd": "statue",
        "later person": "person",
    }
    record(run, [Rename("person", "walker")])
    assert (members(run, "walker"), members(run, "statue")) == (["later person"], ["odd"])


def test_fixing_one_tracks_name_merges_no_classes(run):
    record(run, [Decision("a0", "named", "bin"), Decision("a1", "named", "post"), Decision("a2", "rejected", "bin")])
    trackmine.name(run, "post", tracks="a0")
    assert column(run, "rejected")["a2"] == ["bin"]


def test_a_merge_takes_no_name_away_from_a_track_that_was_rejected_for_the_other_class(run):
    record(run, [Decision("a0", "named", "bin"), Decision("a1", "named", "post")])
    record(run, [Decision("a1", "rejected", "bin")])
    record(run, [Rename("bin", "post")])
    assert members(run, "post") == ["a0", "a1"]


def test_a_page_that_holds_the_old_name_adds_to_the_same_class_and_undo_keeps_it_whole(run):
    trackmine.name(run, "bin", tracks="a0")
    seen = run.version()
    rename = record(run, [Rename("bin", "post")])
    with run.connect() as connection:
        save_edit(connection, run, [Decision("a1", "named", "bin")], seen)
    assert members(run, "post") == ["a0", "a1"]
    assert trackmine.undo(run, rename.id).summary == "renamed 'bin' to 'post'"
    assert members(run, "bin") == ["a0", "a1"]
    with pytest.raises(trackmine.TrackmineError, match="undone already"):
        trackmine.undo(run, rename.id)


def test_a_former_name_can_start_a_new_class(run):
    write_findings(run, "street", [added("found", label="bin")], "")
    trackmine.name(run, "bin", tracks="a0")
    record(run, [Rename("bin", "post")])
    trackmine.name(run, "bin", tracks="a1")
    assert (members(run, "post"), members(run, "bin")) == (["a0", "found"], ["a1"])
    write_findings(run, "street", [added("later", label="bin")], "")
    assert members(run, "bin") == ["a1", "later"]


@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize(
    "picks",
    [{"where": "label = 'car'"}, {"where": "category = 'car'"}, {"tracks": ["a", "b", "c"]}, {"cluster": 0}],
    ids=str,
)
def test_naming_all_the_cars_of_one_clip_names_no_car_of_later_video(tmp_path, picks, accepted):
    things = [Thing(name, "car", cluster=0, frames=range(1)) for name in "abc"]
    run = build_run(tmp_path, things)
    if accepted:
        trackmine.name(run, "car", tracks=["a", "b", "c"])
    trackmine.name(run, "taxi", **picks)
    run = build_run(tmp_path, [*things, Thing("later", "car", frames=range(1), sequence="yard")])
    assert (members(run, "taxi"), members(run, "car")) == (["a", "b", "c"], ["later"])
