"""Take the manual's screenshots of the gallery.

    python scripts/gallery_pictures.py runs/demo

It needs a run of the demo clip, which `trackmine demo` makes, and Chromium. It edits a copy of the run.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

import trackmine

IMAGES = Path(__file__).parents[1] / "docs/images"
NAME = "glint"
# Cluster numbers differ between machines. The glints are in the traffic jam, on these frames.
GLINTS = "SELECT mode(cluster) FROM clusters JOIN tracks USING (track_id) WHERE first_frame BETWEEN 30 AND 75"
BUSIEST_FRAME = f"""
    SELECT sequence, frame FROM observations JOIN categories USING (track_id) WHERE category = '{NAME}' AND measured
    GROUP BY ALL ORDER BY count(*) DESC, frame LIMIT 1
"""
LOADED = "[...document.images].every((image) => image.complete || image.loading === 'lazy' && !image.parentNode.seen)"


def capture(page: Page, name: str) -> None:
    expect(page.locator("aside figure").first).to_be_visible()
    expect(page.locator("#status")).to_have_text("Saved")
    expect(page.locator("#toast")).to_be_hidden()
    while not page.evaluate(LOADED):
        page.wait_for_timeout(100)
    page.screenshot(path=IMAGES / f"{name}.jpg", quality=75, animations="disabled")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    expect.set_options(timeout=120_000)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        run = trackmine.open_run(shutil.copytree(parser.parse_args().run, Path(scratch, "demo")))
        [cluster] = run.query(GLINTS)[0].to_pylist()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        with trackmine.review(run) as url:
            page.goto(url)
            page.locator(f'[data-group="cluster:{cluster}"] .tile').first.click()
            capture(page, "gallery-clusters")

            page.keyboard.press("n")
            page.keyboard.type(NAME)
            capture(page, "gallery-naming")
            page.keyboard.press("Enter")
            expect(page.locator("#status")).to_have_text("Saved")

            [place] = run.query(BUSIEST_FRAME).to_pylist()
            page.goto(f"{url}#frames?sequence={place['sequence']}&frame={place['frame']}&category={NAME}")
            page.locator(".outline").first.click()
            capture(page, "gallery-frames")


if __name__ == "__main__":
    main()
