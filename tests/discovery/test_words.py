import csv
import io
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import make_blobs

import trackmine
from tests.runs import Thing, build_run
from trackmine import TrackmineError
from trackmine.cli.main import main
from trackmine.discovery import cluster_table, text_search
from trackmine.discovery.ranking import cluster_order
from trackmine.discovery.text_search import TextIndex, covering_sample, load_text_model
from trackmine.discovery.vocabulary import (
    BACKGROUND,
    FOLDER,
    OBJECTS,
    narrower_names,
    read_names,
    vector_file_name,
    word_vectors,
)
from trackmine.files import Location
from trackmine.models.embedder import unit_vectors
from trackmine.schemas.settings.discovery import TextModelSettings
from trackmine.store.clusters import saved_settings
from trackmine.store.vector_cache import VectorCache, read_vectors

RED, GREEN, BLUE = range(3)


def things(sizes, sequence="street"):
    """Boxes of each colour, one to a frame."""
    kinds = [kind for kind, size in enumerate(sizes) for _ in range(size)]
    return [
        Thing(f"{sequence}{kind}-{frame:02}", kind=kind, frames=range(frame, frame + 1), sequence=sequence)
        for frame, kind in enumerate(kinds)
    ]


def colours(table):
    return [int(track.partition("-")[0][-1]) for track in table["track_id"].to_pylist()]


def suggestions(run):
    rows = run.query("SELECT DISTINCT cluster, suggested_name FROM clusters ORDER BY cluster")
    return rows["suggested_name"].to_pylist()


@pytest.fixture(scope="module")
def model():
    return load_text_model(TextModelSettings())


@pytest.fixture
def sees(model, monkeypatch):
    """Replace the image tower: a box of each colour shows these words. It gives the list of the crops that it saw."""
    seen = []

    def replace(*words):
        vectors = unit_vectors(np.stack([word_vectors(model, each.split(" or ")).mean(axis=0) for each in words]))

        def embed(crops, boxes):
            seen.extend(crops)
            return vectors[[crop[len(crop) // 2, len(crop) // 2].argmax() for crop in crops]]

        monkeypatch.setattr(model, "embed_objects", embed)
        for module in (cluster_table, text_search):
            monkeypatch.setattr(module, "load_text_model", lambda settings: model)
        return seen

    return replace


def test_the_search_command_feeds_name_without_loading_torch_beside_faiss(tmp_path, monkeypatch):
    run = build_run(tmp_path, things([1, 2, 1]))
    script = "import sys; from trackmine.cli.main import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    words = ["search", str(run.root), "a Green rectangle", "--count", "2"]
    printed = subprocess.check_output([sys.executable, "-c", script, *words])
    assert next(csv.reader(printed.decode().splitlines()))[:2] == ["track_id", "match"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(printed)))
    assert main(["name", str(run.root), "leaf", "--csv", "-"]) == 0
    assert colours(run.query("FROM categories WHERE name = 'leaf'")) == [GREEN, GREEN]


def test_the_box_decides_which_of_two_objects_a_crop_is_of(model):
    picture = Image.new("RGB", (160, 160), "white")
    ImageDraw.Draw(picture).ellipse((10, 50, 70, 110), "red")
    ImageDraw.Draw(picture).regular_polygon((120, 85, 35), 3, fill="blue")
    boxes = np.array([[10, 50, 70, 110], [88, 48, 152, 105]]) / 160
    cosines = model.embed_objects([np.asarray(picture)] * 2, boxes) @ word_vectors(model, ["ball", "pyramid"]).T
    assert cosines.argmax(axis=1).tolist() == [0, 1]


@pytest.mark.cluster
def test_the_towers_agree_with_transformers(street):
    import torch
    from transformers import AutoModel, AutoProcessor

    from trackmine.inference.weights import fetch_weights

    settings = TextModelSettings(precision="fp32")
    ours, folder = load_text_model(settings), fetch_weights(settings.text_model).folder
    crop, options = street[100][:224, 200:424], {"padding": "max_length", "max_length": 64, "return_tensors": "pt"}
    inputs = AutoProcessor.from_pretrained(folder)(text=["this is a photo of vélo."], images=[crop], **options)
    with torch.no_grad():
        stock = AutoModel.from_pretrained(folder)(**inputs)
    assert np.allclose(ours.embed_objects([crop], np.array([[0, 0, 1, 1]])), stock.image_embeds, atol=1e-3)
    assert np.allclose(ours.embed_texts(["Vélo"]), stock.text_embeds, atol=1e-3)


def test_the_packaged_vectors_are_the_models_and_cover_the_vocabulary(model):
    packaged, objects = read_vectors(FOLDER / vector_file_name(model)), read_names(OBJECTS)
    assert sorted(packaged) == sorted(objects + read_names(BACKGROUND))
    assert {name for broad, sorts in narrower_names().items() for name in (broad, *sorts)} <= set(objects)
    assert model.embed_texts(["bollard"])[0] @ packaged["bollard"] > 0.995
    with pytest.raises(TrackmineError, match="use fewer words"):
        model.embed_texts(["bollard " * 70])


def test_clusters_are_named_from_a_few_members_and_background_comes_last(tmp_path, sees):
    run, seen = build_run(tmp_path, things([14, 8, 6])), sees("hedge", "bollard", "sparrow or finch or wren")
    summary = trackmine.cluster(run)
    assert suggestions(run) == ["background (hedge)", "bollard", "bird"]
    assert '"bollard" for cluster 1, "bird" for cluster 2. Clusters that look like background: 0.' in str(summary)
    assert 15 <= len(seen) <= 15 + summary.rare_finds
    seen.clear()
    with run.connect() as connection:
        assert (cluster_order(connection), cluster_order(connection, undecided_only=True)) == ([1, 2, 0], [1, 2])
    trackmine.name(run, "hedge", cluster=0)
    with run.connect() as connection:
        assert cluster_order(connection)[0] == 0
    trackmine.cluster(run)
    assert not seen


def test_a_cluster_that_no_word_fits_is_offered_none(tmp_path, sees):
    run = build_run(tmp_path, things([8, 6]))
    sees("bollard", " or ".join(read_names(OBJECTS)[::5]))
    assert 'Suggested names: "bollard" for cluster 0.' in str(trackmine.cluster(run))
    assert suggestions(run) == ["bollard", None]


def test_rare_finds_that_are_junk_go_and_those_of_common_kinds_or_background_go_last(tmp_path, sees):
    # Kinds six apart have one colour, and unlike embeddings.
    odd = [Thing(f"odd{kind}", kind=kind, frames=range(50 + kind, 51 + kind)) for kind in (6, 7, 8, 14)]
    run = build_run(tmp_path, things([15, 12]) + odd)
    sees("window", "hedge", "stroller")
    trackmine.name(run, verdict="junk", tracks="odd14")
    trackmine.cluster(run)
    finds = run.query("FROM clusters WHERE rare_rank NOT NULL ORDER BY rare_rank")["track_id"].to_pylist()
    assert finds[0] == "odd8" and {"odd6", "odd7"} < set(finds) and "odd14" not in finds


def test_the_users_list_replaces_the_vocabulary_and_may_claim_a_background_word(tmp_path, sees, monkeypatch):
    run = build_run(tmp_path, things([7, 6, 5]))
    sees("hedge", "sparrow", "asphalt")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "names.txt").write_bytes("\ufeff# ours\r\nHedge\r\n\r\n bird \r\nBIRD\r\nTraffic_Cone".encode())
    trackmine.cluster(run, vocabulary="names.txt")
    assert suggestions(run) == ["Hedge", "bird", "background (asphalt)"]
    assert saved_settings(run) == {"vocabulary": str(tmp_path / "names.txt")}


def test_an_accent_may_be_typed_either_way(tmp_path):
    (tmp_path / "names.txt").write_text("ve\u0301lo\nv\u00e9lo", encoding="utf-8")
    assert read_names(Location.of(tmp_path / "names.txt")) == ["v\u00e9lo"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\n# none\n", "lists 0 names"), (b"bin\ncone, pole", "line 2"), ("cone".encode("utf-16"), "not UTF-8")],
)
def test_a_faulty_list_is_refused(tmp_path, content, message):
    (tmp_path / "names.txt").write_bytes(content)
    with pytest.raises(TrackmineError, match=message):
        read_names(Location.of(tmp_path / "names.txt"))


def test_without_weights_or_network_cluster_works_and_search_says_why(tmp_path):
    run = build_run(tmp_path, things([6, 5]))
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    script = f"""from trackmine.cli.main import main
print(main(["cluster", r"{run.root}"]), main(["search", r"{run.root}", "cone"]))"""
    done = subprocess.run([sys.executable, "-c", script], env=offline, capture_output=True, text=True, check=True)
    assert "No names are suggested: cannot load the model google/siglip2" in done.stdout
    assert done.stdout.split()[-2:] == ["0", "1"]
    assert "trackmine: cannot load the model" in done.stderr
    assert suggestions(run) == [None, None]
    with pytest.raises(TrackmineError, match="not a SigLIP model"):
        trackmine.cluster(run, text_model="facebook/dinov2-small")


def test_search_embeds_a_sample_once_and_finds_the_tracks_outside_it(tmp_path, sees):
    run, seen = build_run(tmp_path, things([30, 20, 4])), sees("bench", "bollard", "stroller")
    found = trackmine.search(run, "stroller", 4, index_size=10, rerank=2)
    assert (colours(found), len(seen)) == ([BLUE] * 4, 12)
    longer = trackmine.search(run, "stroller", 99, index_size=10, rerank=2)
    assert (longer.slice(0, 4), len(longer), len(seen)) == (found, 54, 12)
    assert colours(trackmine.search(run, "bollard", 20, index_size=10, rerank=0)) == [GREEN] * 20


def test_search_follows_verdicts_and_new_video_and_survives_a_damaged_index(tmp_path, sees):
    run, search = build_run(tmp_path, things([3, 3])), trackmine.TrackSearch(tmp_path / "run")
    sees("bench", "bollard", "stroller")
    trackmine.name(run, verdict="junk", tracks="street1-03")
    trackmine.name(run, "Bollard", verdict="rejected", tracks="street1-04")
    assert colours(search.search("bollard")) == [GREEN, RED, RED, RED]
    build_run(tmp_path, things([3, 3]) + things([0, 0, 2], "park"))
    assert colours(search.search("stroller", 2)) == [BLUE, BLUE]
    for name in (run.work / "search").names():
        (run.work / "search" / name).write_bytes(b"PK damaged")
    assert colours(trackmine.search(run, "stroller", 2)) == [BLUE, BLUE]
    with pytest.raises(TrackmineError, match="nothing to search for"):
        search.search(" ")


def test_the_index_finds_a_kind_of_one_track_in_a_thousand():
    points, kinds = make_blobs([8000, 6000, 4000, 1980, 20], 48, random_state=0)
    points, meanings = points.astype(np.float32), np.eye(5, 32, dtype=np.float32)
    sample = covering_sample(points, 100)
    index = TextIndex.fit(np.arange(len(points)), points, sample, meanings[kinds[sample]])
    assert set(kinds[np.argsort(-index.estimate(meanings[4]))[:20]]) == {4}


def test_the_sample_holds_kinds_too_rare_to_be_drawn_at_random():
    points, kinds = make_blobs([30_000] * 4 + [2] * 5, 48, random_state=0)
    sample = covering_sample(points.astype(np.float32), 100)
    assert len(sample) <= 100 and set(kinds[sample]) == set(kinds)


def test_an_interrupted_cache_keeps_what_it_has_computed(tmp_path):
    asked, keys, file = [], [str(number) for number in range(40)], Location.of(tmp_path / "cache.parquet")

    def compute(batch):
        asked.append(len(batch))
        if len(asked) == 2:
            raise KeyboardInterrupt
        return np.float32(batch)[:, None]

    with pytest.raises(KeyboardInterrupt):
        VectorCache(file, compute).get(keys)
    assert VectorCache(file, compute).get(keys).ravel().tolist() == list(range(40))
    assert sum(asked[2:]) == 40 - asked[0]
