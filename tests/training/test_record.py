"""`training.json` tells what the job was given. The teacher and the job are stand-ins."""

import json
from dataclasses import asdict, replace

import trackmine
from tests.runs import build_run
from trackmine.jobs.job_folder import write_json
from trackmine.training import launch


def test_a_track_that_the_teacher_left_out_is_not_listed_as_positive(tmp_path, monkeypatch):
    def bundle_without_a1(job, part, *_):
        job.bundle.mkdir(parents=True)
        write_json(job.specification_file, asdict(part.spec))
        taught = [
            replace(example, annotations=[each for each in example.annotations if each.track != "a1"])
            for example in part.dataset.examples
        ]
        write_json(job.examples_file, list(map(asdict, taught)))
        job.model.mkdir(parents=True)
        write_json(job.predictions, [{}, {}])
        for name in part.files:
            (job.model / name).touch()

    monkeypatch.setattr(launch, "write_bundle", bundle_without_a1)
    monkeypatch.setattr(launch, "launch", lambda *_: None)
    run = build_run(tmp_path)
    trackmine.name(run, "bin", tracks=["a0", "a1", "a2"])
    trackmine.name(run, verdict="junk", tracks="odd0")
    for out in ("trained", "from the detector that the run kept"):
        trackmine.train(run, tmp_path / out, detector="compact", held_out=0, likeness=False)
        tracks = json.loads((tmp_path / out / "training.json").read_text())["tracks"]
        assert tracks == {"positive": {"a0": "bin", "a2": "bin"}, "held_out": {}, "negative": {"odd0": "bin"}}
