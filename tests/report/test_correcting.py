"""Seeing a whole track, and correcting it."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import trackmine
from tests.report.flows import boxes, drag, edited, on_screen, press, visit
from tests.runs import COLOURS, Thing, build_run
from trackmine.geometry.boxes import iou


def test_a_track_that_slides_to_another_object_plays_and_is_split(tmp_path, page):
    first, second = Thing("a", kind=0, frames=range(8), speed=0), Thing("b", kind=2, frames=range(8, 20), speed=0)
    run = build_run(tmp_path, [Thing("slid", frames=range(20), speed=0)], footage=[first, second])
    with trackmine.review(run) as url:
        visit(page, url)
        expect(page.locator("aside figcaption")).to_have_text(["0", "4", "8", "10", "15", "19"])
        expect(page.locator("#position")).to_have_text("Frame 10 · 0:01.0 · measured")
        page.keyboard.press("p")
        expect(page.locator("#position")).to_have_text("Frame 19 · 0:01.9 · propagated")
        page.locator("#scrubber").fill("8")
        expect(page.locator("#position")).to_contain_text("Frame 8 ")
        page.click("aside >> text=Split")
        press(page)
        expect(page.locator(".tile")).to_have_count(2)
        parts = [tile.get_attribute("data-track") for tile in page.locator(".tile").all()]
        assert [list(boxes(run, part)) for part in parts] == [list(range(8)), list(range(8, 20))]
        for image, kind in zip(page.locator(".tile img").all(), (0, 2), strict=True):
            tile = Image.open(io.BytesIO(page.request.get(image.evaluate("image => image.src")).body()))
            assert np.abs(np.subtract(tile.getpixel((80, 80)), COLOURS[kind])).max() < 30

        page.click("aside figure >> text=3")
        expect(page.locator("#position")).to_contain_text("Frame 3 ")
        press(page, "[")
        assert list(boxes(run, "slid")) == list(range(3, 8))
        press(page, "u", "u")
        assert list(boxes(run, "slid")) == list(range(20))


def test_boxes_are_moved_resized_and_deleted_on_a_frame(run, url, page):
    before = boxes(run, "car0")
    visit(page, url + "#frames?sequence=street&frame=20&category=car")
    expect(page.locator(".outline")).to_have_count(2)
    page.mouse.click(*on_screen(page, 80, 150))
    drag(page, (80, 150), (90, 145))
    press(page)
    drag(page, (121, 166), (131, 171))
    press(page)
    assert boxes(run, "car0")[20] == pytest.approx([60, 125, 130, 170], abs=0.6)
    press(page, "ArrowRight")
    expect(page.locator("#position")).to_contain_text("Frame 21 ")
    press(page, "Delete")
    expect(page.locator(".outline")).to_have_count(1)
    assert {frame for frame, box in before.items() if boxes(run, "car0").get(frame) != box if 18 < frame < 23} == {
        20,
        21,
    }
    page.select_option("[aria-label=Category]", "unknown")
    expect(page.locator(".outline")).to_have_count(4)
    press(page, "u", "u", "u")
    assert boxes(run, "car0") == before


def test_a_missed_object_is_tracked_both_ways_from_a_click_or_a_box(tmp_path, page):
    mined = Thing("car", "car", frames=range(12), box=(10, 130, 70, 170))
    missed = [
        Thing("x", kind=3, frames=range(2, 9), box=(100, 30, 140, 80)),
        Thing("y", kind=2, frames=range(4, 8), box=(220, 60, 260, 100), speed=-3),
    ]
    run = build_run(tmp_path, [mined], footage=[mined, *missed])
    with trackmine.review(run) as url:
        visit(page, url + "#frames?frame=5&sequence=street")
        page.mouse.click(*on_screen(page, 126, 55))
        expect(page.locator("#naming")).to_be_visible()
        press(page, ["crate"])
        drag(page, missed[1].box_at(5)[:2], missed[1].box_at(5)[2:])
        press(page, ["drum"])
        expect(page.locator("#toast")).to_have_text("Added “drum” on frames 4 to 7")
        expect(page.locator(".outline")).to_have_count(3)
    tracks = {name: track for track, name in edited(run).items()}
    for name, thing in zip(("crate", "drum"), missed, strict=True):
        path = boxes(run, tracks[name])
        assert list(path) == list(thing.frames)
        assert min(iou(np.array(box), np.array(thing.box_at(frame))) for frame, box in path.items()) > 0.8
    page.goto(f"file://{trackmine.report(run, video_seconds=0)}#categories")
    expect(page.locator("aside h2")).to_have_text("crate")
    expect(page.locator("aside .frame img")).to_have_js_property("naturalWidth", 320)


def test_without_the_recording_the_panel_shows_what_is_stored_and_frames_say_why(run, url, page, tmp_path):
    shutil.rmtree(tmp_path / "frames")
    visit(page, url + "#clusters/cluster%3A0")
    expect(page.locator("aside figcaption")).to_have_text(["5"])
    expect(page.locator("aside .frame img")).to_have_js_property("naturalWidth", 320)
    press(page, "e")
    expect(page.locator(".notice p")).to_contain_text(str(tmp_path / "frames"))
