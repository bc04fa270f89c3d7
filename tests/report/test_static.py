import shutil

import av
import numpy as np
import pytest
from playwright.sync_api import expect

import trackmine
from tests.runs import COLOURS, Thing, build_run
from trackmine import TrackmineError
from trackmine.cli.main import main

HOSTILE = '</script><img src=x onerror="document.title=1"> Mülltonne'


def test_a_moved_report_shows_every_page_with_no_network(run, tmp_path, page):
    trackmine.name(run, HOSTILE, cluster=1)
    trackmine.report(run)
    moved = shutil.move(tmp_path / "run/report", tmp_path / "moved #1")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((moved / "index.html").as_uri())
    expect(page.locator('[data-group="cluster:1"] h2')).to_have_text(HOSTILE)
    expect(page.locator('[data-group="cluster:0"] .tile')).to_have_count(6)
    page.click('[data-track="a1"]')
    frame, box = page.locator("aside .frame").bounding_box(), page.locator("aside .box").bounding_box()
    assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(50 / 320, abs=0.01)
    expect(page.locator("aside .frame img")).to_have_js_property("naturalWidth", 320)
    expect(page.locator('[data-track="a1"] img')).to_have_js_property("naturalWidth", 160)
    expect(page.locator("aside figcaption")).to_have_text(["10", "12", "14", "15", "17", "19"])
    expect(page.locator("aside .measured figcaption")).to_have_text("15")
    expect(page.locator("aside dl")).to_contain_text("10 to 19: 10 boxes, 1 measured")
    expect(page.locator("aside dl")).to_contain_text("0:01.0 to 0:01.9")
    page.click("aside >> text=at 0:01.0")
    expect(page.locator("video")).to_have_js_property("currentTime", 1)
    page.go_back()
    expect(page.locator(".tile.current")).to_have_attribute("data-track", "a1")
    page.keyboard.press("s")
    expect(page.locator(".grid .tile")).to_have_count(15)
    assert {tile.get_attribute("data-track")[0] for tile in page.locator(".tile").all()[:6]} == {"a"}
    for key, selector, count in (("2", ".tile", 2), ("3", ".row", 3), ("4", "canvas", 1), ("6", ".bar", 3)):
        page.keyboard.press(key)
        expect(page.locator(selector)).to_have_count(count)
    page.keyboard.press("5")
    expect(page.locator("video")).to_have_js_property("videoWidth", 320)
    expect(page.locator("video")).not_to_have_js_property("currentTime", 0)
    assert all(url.startswith(moved.as_uri()) for url in requests)


def test_the_video_shows_the_busiest_stretch_with_its_tracks_drawn(tmp_path):
    busy = [Thing(f"t{i}", "car", frames=range(100, 120), box=(80 * i, 60, 80 * i + 60, 120), speed=0) for i in (1, 2)]
    run = build_run(tmp_path, [Thing("early", kind=1), *busy])
    trackmine.report(run, video_seconds=1)
    with av.open(tmp_path / "run/report/tracks.webm") as container:
        frames = [(frame.time, frame.to_ndarray(format="rgb24").astype(int)) for frame in container.decode(video=0)]
    assert [time for time, _ in frames] == pytest.approx(np.arange(10) / 10)
    inside, edge = frames[5][1][90, 110], frames[5][1][119, 110]
    assert np.abs(inside - COLOURS[0]).max() < 20
    assert min(np.abs(edge - colour).max() for colour in (COLOURS[0], (110, 110, 110))) > 40


def test_a_large_run_is_held_to_its_budget_and_old_pictures_go(tmp_path):
    things = [Thing(f"t{index}", kind=index % 3, cluster=index % 3, frames=range(1)) for index in range(130)]
    run = build_run(tmp_path, things)
    trackmine.report(run)
    (tmp_path / "run/report/crops/mine.txt").write_text("mine")
    assert len(list(tmp_path.glob("run/report/crops/*.jpg"))) == 130
    trackmine.report(run, max_tracks=100, video_seconds=0)
    assert len(list(tmp_path.glob("run/report/crops/*.jpg"))) == 99
    assert (tmp_path / "run/report/crops/mine.txt").exists()
    assert not (tmp_path / "run/report/tracks.webm").exists()


def test_the_gallery_needs_no_recording(run, tmp_path, capsys, page):
    shutil.rmtree(tmp_path / "frames")
    assert main(["report", str(run.root)]) == 0
    assert "There is no video" in capsys.readouterr().err
    page.goto((tmp_path / "run/report/index.html").as_uri())
    expect(page.locator("aside .frame img")).to_have_js_property("naturalWidth", 320)
    expect(page.locator("aside figure img")).to_have_js_property("naturalHeight", 112)


def test_a_report_over_its_budget_links_only_to_what_it_holds(tmp_path, page):
    things = [Thing(f"t{index}", f"class{index % 6}", frames=range(1)) for index in range(120)]
    address = f"file://{trackmine.report(build_run(tmp_path, things), max_tracks=100, video_seconds=0)}"
    page.goto(address + "#statistics")
    expect(page.locator(".bar")).to_have_count(6)
    expect(page.locator(".bars a")).to_have_text(["class0", "class1"])
    for wrong in (
        "#categories/category%3Aclass5",
        "#clusters/%E0%A4%A",
        "#nowhere",
        "#rare/similar:x",
        "#map/__proto__",
    ):
        page.goto("about:blank")
        page.goto(address + wrong)
        expect(page.locator(".notice h2")).to_have_text("Not here")


def test_a_click_on_the_map_selects_the_crop_under_it_and_back_keeps_the_zoom(tmp_path, page):
    things = [Thing(f"t{index}", kind=index % 2, cluster=index % 2, frames=range(1)) for index in range(120)]
    page.goto(f"file://{trackmine.report(build_run(tmp_path, things), video_seconds=0)}#map")
    expect(page.locator("aside dl")).to_be_visible()
    canvas = page.locator("canvas").bounding_box()
    drawn = """async () => {
        const frame = () => new Promise(requestAnimationFrame);
        await frame();
        await Promise.all(state.view.map.points.map(({ image }) => image?.decode()));
        await frame().then(frame);
        return state.view.map.drawn.map(({ point, outline }) => [point.card.track_id, outline]);
    }"""
    for index in range(8):
        *crops, (_, (left, top, side, _)) = page.evaluate(drawn)
        track, (x, y, _, _) = [crop for crop in crops if max(abs(crop[1][0] - left), abs(crop[1][1] - top)) > side][
            index
        ]
        page.mouse.click(canvas["x"] + x + 4, canvas["y"] + y + 4)  # a corner, where other dots are nearer
        expect(page.locator("aside code")).to_have_text(track)
    page.keyboard.press("+")
    zoomed = page.evaluate(drawn)
    page.keyboard.press("Enter")
    expect(page.locator(".grid")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("aside code")).to_have_text(track)
    assert page.evaluate(drawn) == zoomed


def test_each_page_of_an_empty_run_says_so(tmp_path, page):
    page.goto(f"file://{trackmine.report(build_run(tmp_path, []))}")
    for key in "12345":
        page.keyboard.press(key)
        expect(page.locator(".notice h2")).to_contain_text("No ")


def test_a_page_of_the_users_is_not_written_over(run, tmp_path):
    (tmp_path / "run/report").mkdir()
    (tmp_path / "run/report/index.html").write_text("mine")
    with pytest.raises(TrackmineError, match="did not write it"):
        trackmine.report(run)
