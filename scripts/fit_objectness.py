"""Fit the objectness probes that ship in trackmine/tracking/objectness.safetensors.

    python scripts/fit_objectness.py DATA [--proposer MODEL]

objectness_labels.csv holds masks that SAM 2 gave on COCO photographs, a highway clip, a CAVIAR frame and the demo clip.
A mask that fits one of COCO's boxes is an object. The others are model-labelled, from crops in context. Each row has
the mask's box, and the prompt that gives it again: a point at a level of window, or that box. No picture is of KITTI,
the cones or the fish, on which the probes are measured.
"""

import argparse
import csv
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import cv2
import numpy as np
from novel_sets import EDGES
from safetensors.numpy import load_file, save_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from trackmine.geometry.boxes import iou
from trackmine.geometry.flow import pixel_grid
from trackmine.inference.engine import Engine, expect_sizes
from trackmine.inference.weights import fetch_weights
from trackmine.models.proposer import Segmenter
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.sources.demo import demo_clip
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence
from trackmine.tracking.objectness import CELLS, PROBES, SHAPE_ONLY, checkpoint_key, inputs
from trackmine.tracking.segments import find_segments

TARGETS = {"object": 1.0, "part": 0.25, "background": 0.0}  # a part, or what could not be made out
DRAWN_PICTURES, FLAT_PICTURES, DRAWN_SIZE = 36, 40, (640, 480)
SAME_MASK_IOU = 0.7
INVERSE_PENALTY = 0.0004
SHAPE_WEIGHT = 4  # the few numbers of a shape are penalised less than the thousand features


def labelled_segments(data, segmenter):
    """Give each label's segment, target and file. A mask that its prompt no longer gives is left out."""
    files = {file.name: file for folder in ("coco/images", "video", "caviar") for file in (data / folder).iterdir()}
    files[demo_clip().name] = demo_clip()
    expect_sizes([])
    with Path(__file__).with_name("objectness_labels.csv").open(newline="") as table:
        for (name, number), rows in groupby(csv.DictReader(table), lambda row: (row["file"], int(row["frame"]))):
            [sequence], _ = find_sequences([str(files[name])], MiningSettings())
            frame = next(each for each in read_sequence(sequence) if each.number == number)
            [encoded] = segmenter([frame.read(size := (frame.width, frame.height))])
            for level, own in groupby(sorted(rows, key=itemgetter("level")), itemgetter("level")):
                own = list(own)
                boxes, points = (np.array([[row[key] for key in keys] for row in own], float) for keys in (EDGES, "xy"))
                masks = encoded.at_large_boxes(boxes) if level == "box" else encoded.at_points(points, int(level))
                segments = find_segments(masks, size, 0.4)
                for row, box in zip(own, boxes, strict=True):
                    nearest = max(segments, key=lambda each: iou(each.box, box), default=None)
                    if nearest and iou(nearest.box, box) >= SAME_MASK_IOU:
                        yield nearest, TARGETS[row["verdict"]], name


def drawn_segments(data, segmenter):
    """The same for drawn objects. The photographs hold few that are plain, hollow, or alone on a bare surface."""
    random, photographs = np.random.default_rng(0), sorted((data / "coco/images").iterdir())
    for index in range(DRAWN_PICTURES):
        picture = cv2.resize(cv2.imread(str(random.choice(photographs)), cv2.IMREAD_COLOR_RGB), DRAWN_SIZE)
        picture = _surface(random) if index % 3 == 0 else picture
        places = (
            [((320, 240), 200)]
            if index % 2
            else [((x, y), 46) for x in range(70, 640, 100) for y in range(60, 480, 120)]
        )
        outlines = [_draw(picture, centre, radius, random) for centre, radius in places[:: 1 + index % 4]]
        [encoded] = segmenter([picture])
        yield from _drawn(encoded, outlines, random, f"drawn {index}")


def flat_segments(segmenter):
    """The same for drawn patches in the ground, such as a hole, a puddle or a stain, which have no shading of their own."""
    random = np.random.default_rng(1)
    for index in range(FLAT_PICTURES):
        colour = random.uniform(60, 190) + random.normal(0, random.choice([4, 20]), 3)
        picture, outlines = _ground(colour, random), []
        for centre, radius in [((320, 240), 190)] if index % 2 else [((170, 130), 110), ((460, 340), 130)]:
            outlines.append(_ragged(centre, radius, random))
            tone = colour * random.choice([0.4, 0.6, 0.75, 1.25, 1.5]) + random.normal(0, 6, 3)
            share = cv2.GaussianBlur(outlines[-1].astype(np.float32), None, random.uniform(0.6, 3))[..., None]
            picture += share * (_ground(tone, random) - picture)
        jpeg = cv2.imencode(".jpg", picture.clip(0, 255).astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 70))[1]
        [encoded] = segmenter([cv2.imdecode(jpeg, cv2.IMREAD_COLOR)])
        yield from _drawn(encoded, outlines, random, f"flat {index}")


def _drawn(encoded, outlines, random, name):
    """Prompt each drawn object as mining would, and give the masks that fit it."""
    for outline in outlines:
        x, y, width, height = cv2.boundingRect(outline)
        box, inside = np.array([x, y, x + width, y + height], float), np.argwhere(cv2.erode(outline, None))[:, ::-1]
        if len(outlines) > 2:
            prompted = [encoded.at_points(random.choice(inside, 1))]
        else:
            coarse = encoded.at_points(random.choice(inside, 4), np.array([1, 1, 2, 2]))
            prompted = [coarse, encoded.at_large_boxes(box[None])]
        for each in (segment for masks in prompted for segment in find_segments(masks, DRAWN_SIZE, 0.5)):
            if iou(each.box, box) >= SAME_MASK_IOU:
                yield each, TARGETS["object"], name


def _noise(grain, random):
    cells = random.normal(size=(int(480 / grain) + 2, int(640 / grain / random.uniform(1, 2)) + 2))
    return cv2.resize(cells, DRAWN_SIZE, interpolation=cv2.INTER_CUBIC)


def _ground(colour, random):
    """Smooth as water or rough as gravel, with blotches."""
    roughness = random.choice([0.01, 0.05, 0.1, 0.2])
    fine, coarse = (sum(_noise(grain, random) for grain in grains) for grains in ((1.5, 3, 6), (20, 60, 200)))
    return colour * (1 + roughness / 2 * fine + random.uniform(0.01, 0.05) * coarse)[..., None]


def _ragged(centre, radius, random):
    """The mask of a round patch with a broken edge, as it looks from the side."""
    axes = radius * random.uniform(0.5, 1) * np.array([1, random.uniform(0.25, 0.8)])
    distance = np.linalg.norm((pixel_grid(*DRAWN_SIZE) - centre) / axes, axis=-1)
    edge = 1 + random.uniform(0.02, 0.12) * (_noise(radius / 4, random) + _noise(8, random) / 3)
    return (distance < edge).astype(np.uint8)


def _surface(random):
    """A plain, shaded or speckled surface of one colour."""
    grain = random.choice([3, 8, 40, 300])
    pattern = cv2.resize(random.normal(size=(480 // grain + 2, 640 // grain + 2, random.choice([1, 3]))), DRAWN_SIZE)
    return (
        (random.integers(256, size=3) + random.choice([0, 6, 40]) * np.atleast_3d(pattern))
        .clip(0, 255)
        .astype(np.uint8)
    )


def _draw(picture, centre, radius, random):
    """Draw a polygon or an ellipse, which is mostly hollow if it is large. Give its mask."""
    is_large, outline = radius > 100, np.zeros(picture.shape[:2], np.uint8)
    axes = radius * random.uniform(0.6 if is_large else 0.2, 1) * random.uniform(0.65, 1, 2)
    angles = np.radians(np.arange(45, 405, random.choice([10, 60, 90, 90, 120])) + random.normal(0, 8))
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) * axes
    cv2.fillConvexPoly(outline, (centre + corners).astype(np.int32), 1)
    if random.random() < (0.75 if is_large else 0.1) and axes.min() > 20:
        cv2.fillConvexPoly(outline, (centre + corners * random.uniform(0.6, 0.85)).astype(np.int32), 0)
    picture[outline > 0] = _surface(random)[outline > 0]
    return outline


def fit(features, targets, shape_length=0):
    """Fit a logistic probe to soft targets. Give its intercept, then its weights on the features as they are."""
    mean, spread = features.mean(0), features.std(0)
    spread[:shape_length] /= SHAPE_WEIGHT
    standard = np.tile((features - mean) / spread, (2, 1))
    probe = LogisticRegression(C=INVERSE_PENALTY, max_iter=500)
    probe.fit(standard, np.repeat([1, 0], len(targets)), np.concatenate([targets, 1 - targets]))
    weights = probe.coef_[0] / spread
    return np.concatenate([probe.intercept_ - weights @ mean, weights]).astype(np.float32)


def held_out_auc(features, targets, files, shape_length):
    scores, clear = np.zeros(len(targets)), np.isin(targets, (0, 1))
    for seen, unseen in GroupKFold(4).split(features, groups=files):
        weights = fit(features[seen], targets[seen], shape_length)
        scores[unseen] = weights[0] + features[unseen] @ weights[1:]
    return roc_auc_score(targets[clear], scores[clear])


def write_probes(labelled, key):
    segments, targets, files = zip(*labelled, strict=True)
    features, targets, length = (
        np.array([inputs(each)[1:] for each in segments]),
        np.array(targets),
        len(segments[0].shape),
    )
    probes = load_file(PROBES) if PROBES.exists() else {}
    for name, columns in ((key, features), (SHAPE_ONLY, features[:, :length])):
        probes[name] = fit(columns, targets, length)
        print(
            f"{name}: {len(targets)} masks, AUC {held_out_auc(columns, targets, files, length):.3f} on held-out files"
        )
    # A prompt on a part finds the whole as well.
    probes[key + CELLS] = fit(np.array([each.features[2] for each in segments]), np.ceil(targets))[1:]
    save_file(probes, PROBES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--proposer", default=MiningSettings().proposer)
    arguments = parser.parse_args()
    proposer = fetch_weights(arguments.proposer)
    segmenter = Segmenter(proposer, Engine(int8=True))
    labelled = [*labelled_segments(arguments.data, segmenter), *drawn_segments(arguments.data, segmenter)]
    write_probes([*labelled, *flat_segments(segmenter)], checkpoint_key(proposer))
