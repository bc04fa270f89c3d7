import subprocess
import sys
from argparse import Namespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import trackmine
from tests.runs import COLOURS
from trackmine import TrackmineError
from trackmine.cli.gallery import execute_show
from trackmine.editing.cards import create_cards
from trackmine.report.catalogue import Catalogue


def test_a_run_a_cluster_and_a_track_display_as_pictures(run, page):
    trackmine.name(run, "<i>bin", tracks=["odd0"])
    for shown, pictures, text in (
        (run, 15, "<i>bin: 1 track"),
        (trackmine.show(run, cluster=1), 4, "Cluster 1: 4 tracks"),
        (trackmine.show(run, track="a1"), 1, "street, frames 10, 12, 14, 15, 17, 19"),
    ):
        page.set_content(shown._repr_html_())
        expect(page.locator("body")).to_contain_text(text)
        assert page.evaluate("[...document.images].filter((image) => image.naturalWidth).length") == pictures
    for wrong, message in (({"cluster": 7}, "no cluster 7"), ({"track": "x"}, "no track 'x'")):
        with pytest.raises(TrackmineError, match=message):
            trackmine.show(run, **wrong)


def test_the_contact_sheet_holds_each_track_of_a_cluster_and_is_written_only_as_png(run, tmp_path):
    arguments = Namespace(run=str(run.root), cluster=1, track=None, out=None)
    assert execute_show(arguments) == 0
    sheet = np.asarray(Image.open(tmp_path / "run/contact-sheet.png"), int)
    assert np.abs(sheet[108, 60::116][:5] - [*[COLOURS[3]] * 4, (255, 255, 255)]).max() < 20
    with pytest.raises(TrackmineError, match="must name a PNG file"):
        execute_show(Namespace(**vars(arguments) | {"out": str(tmp_path / "run/manifest.json")}))


def test_show_and_review_have_the_same_clusters_whatever_is_named_or_junk(run):
    trackmine.name(run, "bin", cluster=0)
    trackmine.name(run, verdict="junk", tracks="b0")
    with run.connect(pinned=True) as connection:
        create_cards(connection)
        groups = [each for each in Catalogue(connection).groups()["clusters"] if each["key"] != "loose"]
    shown = trackmine.show(run)
    captions = {caption for caption, _ in shown.rows if caption.startswith("Cluster")}
    assert captions == {f"{each['title']}: {each['size']} tracks" for each in groups}
    assert shown.title.endswith("14 tracks, 3 categories, 2 clusters")


def test_a_frame_is_drawn_with_the_boxes_of_a_category(run):
    picture = trackmine.draw_frame(run, "street", 20, "car")
    assert picture.getpixel((80, 150)) == COLOURS[0] != picture.getpixel((50, 150))
    assert picture.getpixel((170, 110)) == COLOURS[1] != trackmine.draw_frame(run, "street", 20).getpixel((170, 110))
    with pytest.raises(TrackmineError, match="run from 0 to 59"):
        trackmine.draw_frame(run, "street", 60)


def test_what_may_share_a_process_with_torch_loads_no_faiss():
    script = (
        "import sys, trackmine.editing.corrections; from trackmine import show, audit; sys.exit('faiss' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
