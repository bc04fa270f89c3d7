import csv
import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import trackmine
from tests.runs import Thing, build_run, write_rows
from trackmine import TrackmineError
from trackmine.cli.main import main
from trackmine.files import Location
from trackmine.store.embeddings import embedding_matrix

BACKBONE = "facebook/dinov2-small"
THINGS = [
    Thing(f"{sequence}{kind}{index}", kind=kind, box=(x, y, x + 30 + index, y + 40), frames=range(1), sequence=sequence)
    for sequence in "ab"
    for kind, y in enumerate((5, 60, 115))
    for index, x in enumerate((10, 100, 200))
]


@pytest.fixture
def run(tmp_path):
    return build_run(tmp_path, THINGS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coco")
    build_run(folder, THINGS)
    boxes = [(thing.kind, *thing.box) for thing in THINGS[:9]]
    coco = {
        "images": [{"id": 1, "file_name": "000000.png"}],
        "categories": [{"id": kind, "name": name} for kind, name in enumerate(("red", "green", "blue"))],
        "annotations": [{"image_id": 1, "category_id": k, "bbox": [x, y, r - x, b - y]} for k, x, y, r, b in boxes],
    }
    (folder / "instances.json").write_text(json.dumps(coco))
    words = [folder / "instances.json", "--images", folder / "frames/0", "--out", folder / "model", "--steps", 80]
    assert main(["train-embedding", *map(str, words)]) == 0
    return folder / "model"


def widths(run):
    return run.query("SELECT DISTINCT len(embedding) AS width FROM embeddings")["width"].to_pylist()


def test_a_triplet_network_draws_its_classes_together(run, model):
    trackmine.embed(run, embedder=str(model))
    vectors = embedding_matrix(run.query("FROM embeddings ORDER BY track_id")["embedding"])
    same = np.equal.outer(*[[thing.kind for thing in THINGS]] * 2)
    assert vectors.shape == (18, 128)
    assert (vectors @ vectors.T)[same].min() > (vectors @ vectors.T)[~same].max() + 0.2


def test_clusternet_follows_the_similarity_network_and_refuses_foreign_vectors(run, model):
    trackmine.embed(run, embedder=BACKBONE)
    trackmine.cluster(run, suggest_names=False, method="clusternet", similarity=str(model))
    groups = run.query("SELECT list(DISTINCT track_id[2]) AS kinds FROM clusters GROUP BY cluster")["kinds"]
    assert sorted(groups.to_pylist()) == [["0"], ["1"], ["2"]]
    trackmine.embed(run, embedder="facebook/detr-resnet-50")
    assert widths(run) == [256]
    with pytest.raises(TrackmineError, match="the run has those of facebook/detr-resnet-50"):
        trackmine.cluster(run, suggest_names=False, method="clusternet", similarity=str(model))


def test_a_picture_finds_its_like_without_loading_torch_beside_faiss(run, tmp_path):
    trackmine.embed(run, embedder=BACKBONE)
    (tmp_path / "crop.jpg").write_bytes(run.query("SELECT crop FROM tracks WHERE track_id = 'a12'")["crop"][0].as_py())
    script = "import sys; from trackmine.cli.main import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    words = ["similar", str(run.root), str(tmp_path / "crop.jpg"), "--count", "2"]
    lines = subprocess.check_output([sys.executable, "-c", script, *words], text=True).splitlines()
    assert [(row["track_id"][1], float(row["distance"]) < 0.05) for row in csv.DictReader(lines)] == [("1", True)] * 2


def test_a_track_finds_the_others_of_its_kind(run):
    found = trackmine.similar(run, "a10", 5)
    assert set(found["track_id"].to_pylist()) == {"a11", "a12", "b10", "b11", "b12"}
    assert found["distance"].to_pylist() == sorted(found["distance"].to_pylist())
    with pytest.raises(TrackmineError, match="neither a track"):
        trackmine.similar(run, "a99")


@pytest.mark.parametrize("mishap", ["killed while switching", "mined again"])
def test_vectors_of_two_models_are_never_compared(run, mishap):
    file = run.root / "embeddings/sequence-1.parquet"
    mined = pq.read_table(file.path).to_pylist()
    trackmine.embed(run, embedder=BACKBONE)
    file.remove()
    if mishap == "mined again":
        write_rows(run, "embeddings", "sequence-1", mined)
    with pytest.raises(TrackmineError, match="finish with `trackmine embed"):
        trackmine.cluster(run, suggest_names=False)
    assert trackmine.embed(run).sequences == 1
    assert (widths(run), trackmine.cluster(run, suggest_names=False).tracks) == ([384], 18)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not in COCO's format"),
        ('{"images": [], "categories": []}', "annotations: Field required"),
        ('{"images": [], "categories": [], "annotations": []}', "needs two classes"),
    ],
)
def test_an_unusable_data_set_is_refused(tmp_path, text, message):
    Location.of(tmp_path / "labels.json").write_bytes(text.encode())
    with pytest.raises(TrackmineError, match=message):
        trackmine.train_embedding(tmp_path / "labels.json", tmp_path / "model")


def test_a_model_is_never_overwritten(model):
    with pytest.raises(TrackmineError, match="not empty"):
        trackmine.train_embedding(model.parent / "instances.json", model)
