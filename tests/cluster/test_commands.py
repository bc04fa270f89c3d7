"""Every command, with all that it reads and writes on SeaweedFS's S3 server or an emulator of Google Cloud Storage."""

import json
from pathlib import Path
from urllib.request import Request, urlopen

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import trackmine
from tests.faults.mining import CHEAP, FRAMES, tables
from tests.runs import Thing, build_run
from trackmine.cli.main import main
from trackmine.inference.weights import fetch_weights

pytestmark = pytest.mark.cluster

THINGS = [
    Thing(f"t{kind}{index}", kind=kind, box=(x, y, x + 30 + index, y + 40), frames=range(8), speed=3)
    for kind, y in enumerate((5, 60, 115))
    for index, x in enumerate((10, 80, 150, 220))
]
COLOURS = ("red", "green", "blue")


def command(*words):
    assert main([str(word) for word in words]) == 0


def upload(folder, place):
    for file in Path(folder).rglob("*"):
        if file.is_file():
            (place / str(file.relative_to(folder))).write_bytes(file.read_bytes())
    return place


def put(file, text):
    file.write_bytes(text.encode())
    return file


def parquet(file):
    return pq.read_table(pa.BufferReader(file.read_bytes()))


@pytest.fixture(scope="module")
def run(bucket):
    """Of the clip, by the default oracle as a model in the bucket."""
    oracle = upload(fetch_weights("facebook/detr-resnet-50").folder, bucket / "oracle")
    settings = put(bucket / "settings.toml", f"workers = 1\noracle = '{oracle}'")
    command("run", f"{bucket}/videos/*.mp4", "--out", bucket / "run", "--settings", settings, *CHEAP)
    return trackmine.open_run(f"{bucket}/run")


@pytest.fixture(scope="module")
def drawn(bucket, tmp_path_factory):
    """A folder with `frames/0`, a clustered `run` of them, and `labels.json` for the first frame."""
    folder = tmp_path_factory.mktemp("drawn")
    trackmine.cluster(build_run(folder, THINGS))
    boxes = [(thing.kind, *thing.box) for thing in THINGS]
    coco = {
        "images": [{"id": 1, "file_name": "000000.png"}],
        "categories": [{"id": kind, "name": name} for kind, name in enumerate(COLOURS)],
        "annotations": [{"image_id": 1, "category_id": k, "bbox": [x, y, r - x, b - y]} for k, x, y, r, b in boxes],
    }
    (folder / "labels.json").write_text(json.dumps(coco))
    return upload(folder, bucket / "drawn")


def test_run_and_mine_with_an_oracle_from_the_bucket_give_the_tracks_of_a_disk(bucket, run, expected, capsys):
    assert tables(run) == expected
    assert run.manifest.models["oracle"].id == f"{bucket}/oracle"
    command("mine", bucket / "videos", "--out", run.root)
    command("status", run.root)
    said = capsys.readouterr().out
    assert "Nothing new was mined" in said and "3 done, 0 failed, 0 left" in said


def test_demo(bucket):
    command("demo", "--out", bucket / "demo", "--sample", "1%", *CHEAP)
    assert len(trackmine.open_run(f"{bucket}/demo").table("tracks"))


def test_report(run):
    (run.root / "report/index.html").remove()
    command("report", run.root)
    assert b"<html" in (run.root / "report/index.html").read_bytes()
    assert (run.root / "report/tracks.webm").read_bytes().startswith(b"\x1aE\xdf\xa3")


def test_review(run, expected):
    track = expected["tracks"][0]
    with trackmine.review(run.root.uri) as address:
        url, _, token = address.partition("?")
        assert urlopen(f"{url}crop?{token}&track_id={track['track_id']}").read().startswith(b"\xff\xd8")
        assert urlopen(f"{url}tracks.webm?{token}").read() == (run.root / "report/tracks.webm").read_bytes()
        assert json.load(urlopen(f"{url}api/filmstrip?{token}&track_id={track['track_id']}"))["frames"]
        edit = json.dumps({"tab": "a", "seen": 0, "verdict": "junk", "tracks": [track["track_id"]]}).encode()
        urlopen(Request(f"{url}api/edit?{token}", edit, {"Origin": url.rstrip("/")})).close()
    assert run.table("names")["track_id"].to_pylist() == [track["track_id"]]
    command("name", run.root, "--undo")


def test_name_query_and_export(bucket, run, expected):
    track = expected["tracks"][0]
    command("name", run.root, "--csv", put(bucket / "names.csv", f"track_id,name\n{track['track_id']},bin"))
    command("query", run.root, "FROM categories WHERE name = 'bin'", "--out", bucket / "bins.csv", "--format", "csv")
    assert track["track_id"].encode() in (bucket / "bins.csv").read_bytes()
    command("export", run.root, "--category", "bin", "--split", "none", "--no-complete", "--out", bucket / "coco")
    files = bucket.filesystem.find((bucket / "coco").path)
    [labels] = [json.loads(bucket.filesystem.cat_file(file)) for file in files if file.endswith(".json")]
    assert len(labels["images"]) == sum(file.endswith(".jpg") for file in files) > 0


def test_train_and_detect(bucket, run):
    quick = ["--steps", 1, "--batch", 1, "--enlarge", 0.2, "--max-frames", 2, "--min-track-score", 0]
    trackmine.name(run, "bin", tracks=run.table("tracks")["track_id"][0].as_py())
    command("train", run.root, "--weights", bucket / "oracle", "--out", bucket / "detector", *quick)
    assert "bin" in json.loads((bucket / "detector/training.json").read_bytes())["classes"]
    out = ["--out", bucket / "boxes.parquet", "--video", bucket / "boxes.mp4"]
    command("detect", bucket / "detector", bucket / "videos", *out, "--enlarge", 0.2)
    assert set(parquet(bucket / "boxes.parquet")["frame"].to_pylist()) == set(range(FRAMES))
    assert b"ftyp" in (bucket / "boxes.mp4").read_bytes()[:16]


def test_cluster_and_evaluate_clusters(drawn, capsys):
    labels = put(drawn / "kinds.csv", "\n".join(["track_id,label", *(f"{t.id},{COLOURS[t.kind]}" for t in THINGS)]))
    command("cluster", drawn / "run")
    command("cluster", drawn / "run/embeddings/sequence-0.parquet", "--out", drawn / "clusters.parquet")
    figure = drawn / "ami.png"
    command("evaluate", "clusters", drawn / "run", drawn / "clusters.parquet", "--labels", labels, "--out", figure)
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("all ")]
    assert [row[1:4] for row in rows] == [["12", "3", "1.000"]] * 2
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_evaluate_tracks(drawn, capsys):
    boxes = [(f, n, *thing.box_at(f)) for n, thing in enumerate(THINGS) for f in thing.frames]
    labels = put(drawn / "gt.txt", "\n".join(f"{f + 1},{n},{x},{y},{r - x},{b - y}" for f, n, x, y, r, b in boxes))
    command("evaluate", "tracks", drawn / "run", "--labels", labels, "--json")
    assert json.loads(capsys.readouterr().out)["box_recall"] == 100


def test_adapt_detect_and_evaluate_detections(drawn, capsys):
    backbone = upload(fetch_weights("timm/resnet18.a1_in1k").folder, drawn / "trunk")
    command("name", drawn / "run", "blue", "--tracks", "t20", "t21", "t22", "t23")
    learning = ["--class", "blue", "--seeds", drawn / "run", "--backbone", backbone, "--feature-pixels", 57_600]
    command("adapt", drawn / "frames/0", *learning, "--features", "network", "--out", drawn / "camera")
    command("detect", drawn / "camera", drawn / "frames/0/000000.png", "--out", drawn / "blue.parquet")
    capsys.readouterr()
    command("evaluate", "detections", drawn / "blue.parquet", "--labels", drawn / "labels.json", "--json")
    scores = json.loads(capsys.readouterr().out)
    assert scores["blue"]["ap"] > 50 and scores["red"]["ap"] == 0


def test_train_embedding_embed_and_similar(drawn, tmp_path, capsys):
    backbone = upload(fetch_weights("facebook/dinov2-small").folder, drawn / "backbone")
    training = ["--images", drawn / "frames/0", "--backbone", backbone, "--steps", 40, "--views", 2]
    command("train-embedding", drawn / "labels.json", *training, "--out", drawn / "triplet")
    run = trackmine.open_run(upload(build_run(tmp_path, THINGS).root.path, drawn / "embedded").uri)
    command("embed", run.root, "--embedder", drawn / "triplet")
    assert run.query("SELECT DISTINCT len(embedding) AS width FROM embeddings").to_pydict() == {"width": [128]}
    (drawn / "crop.jpg").write_bytes(run.query("SELECT crop FROM tracks WHERE track_id = 't12'")["crop"][0].as_py())
    for query in ("t12", drawn / "crop.jpg"):
        capsys.readouterr()
        command("similar", run.root, query, "--count", 3)
        assert [line[:2] for line in capsys.readouterr().out.splitlines()[1:]] == ["t1"] * 3
