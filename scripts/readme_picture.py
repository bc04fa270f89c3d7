"""Draws the README's picture from the demo's run: two frames with their tracks.

python scripts/readme_picture.py runs/demo docs/demo.jpg
"""

import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pycocotools import mask as coco

import trackmine
from trackmine.sources.read import fetch_frames

MOMENTS = (180, 235)
KNOWN, UNKNOWN = (40, 200, 255), (255, 190, 30)
WIDTH, HEIGHT, GAP = 640, 272, 4


def drawn_frame(run: trackmine.Run, number: int) -> Image.Image:
    [(locator,)] = run.query("SELECT locator FROM frames WHERE frame = ?", [number]).to_pydict().values()
    picture = next(fetch_frames(run.manifest.sequences[0], [locator])).read((WIDTH, HEIGHT)).copy()
    rows = run.query(
        "FROM observations JOIN tracks USING (track_id) WHERE frame = ? ORDER BY label NULLS FIRST", [number]
    )
    for row in rows.to_pylist():
        if row["mask"] and row["label"]:
            inside = coco.decode(row["mask"]) > 0
            picture[inside] = 0.7 * picture[inside] + 0.3 * np.array(KNOWN)
    image = Image.fromarray(picture)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(17)
    for row in rows.to_pylist():
        colour = KNOWN if row["label"] else UNKNOWN
        pen.rectangle([row[edge] for edge in ("x1", "y1", "x2", "y2")], outline=colour, width=2)
        if row["label"] and row["x2"] - row["x1"] > 40:
            pen.text((row["x1"] + 4, row["y1"] + 2), row["label"], colour, font, stroke_width=2, stroke_fill="black")
    return image


def main(source: str, out: str) -> None:
    run = trackmine.open_run(source)
    sheet = Image.new("RGB", (len(MOMENTS) * (WIDTH + GAP) - GAP, HEIGHT), "white")
    for place, number in enumerate(MOMENTS):
        sheet.paste(drawn_frame(run, number), (place * (WIDTH + GAP), 0))
    sheet.save(out, quality=85)


if __name__ == "__main__":
    main(*sys.argv[1:])
