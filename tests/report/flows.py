"""Steps that the tests of `review` share."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.runs import HEIGHT, WIDTH


def edited(run):
    rows = run.query("SELECT track_id, coalesce(name, verdict) AS state FROM categories WHERE verdict IS NOT NULL")
    return dict(zip(*rows.to_pydict().values(), strict=True))


def boxes(run, track):
    rows = run.query("SELECT frame, [x1, y1, x2, y2] FROM observations WHERE track_id = ? ORDER BY frame", [track])
    return dict(zip(*rows.to_pydict().values(), strict=True))


def visit(page, url):
    page.goto(url)
    settle(page)


def settle(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def press(page, *keys):
    """Press keys, or type text that stands in a list, and wait until all is saved and shown."""
    for key in keys:
        page.keyboard.type(key[0] + "\n") if isinstance(key, list) else page.keyboard.press(key)
        settle(page)
    expect(page.locator("#status")).to_have_text("Saved")


def on_screen(page, x, y):
    """Where a pixel of the frame view's frame is in the window."""
    stage = page.locator(".stage").bounding_box()
    return stage["x"] + x / WIDTH * stage["width"], stage["y"] + y / HEIGHT * stage["height"]


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()


def origin(url):
    return f"http://{urlsplit(url).netloc}"
