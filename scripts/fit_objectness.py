"""Fit the objectness probes that ship in trackmine/tracking/objectness.safetensors.

    python scripts/fit_objectness.py DATA [--proposer MODEL]

objectness_labels.csv holds masks that SAM 2 gave on COCO photographs, a highway clip, a CAVIAR frame and the demo clip.
A mask that fits one of COCO's boxes is an object. The others are model-labelled, from crops in context. Each row has
the mask's box, and the prompt that gives it again: a point at a level of window, or that box. No picture is of KITTI,
the cones or the fish, on which the probes are measured. The probes for cells learn from the one for masks.
"""

import argparse
import csv
from functools import partial
from itertools import compress, groupby, repeat
from operator import itemgetter
from pathlib import Path

import cv2
import numpy as np
from drawn_pictures import DRAWN_SIZE, flat_pictures, solid_pictures, stained_pictures
from novel_sets import EDGES
from safetensors.numpy import load_file, save_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from trackmine.geometry.boxes import iou
from trackmine.geometry.masks import paint
from trackmine.inference.engine import Engine, expect_sizes
from trackmine.inference.weights import fetch_weights
from trackmine.models.proposer import CELL, LEVELS, Segmenter
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.sources.demo import demo_clip
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence
from trackmine.tracking.objectness import CELLS, PROBES, SHAPE_ONLY, Objectness, checkpoint_key, inputs
from trackmine.tracking.prompts import aim
from trackmine.tracking.proposals import MIN_CERTAINTY
from trackmine.tracking.segments import find_segments

TARGETS = {"object": 1.0, "part": 0.25, "background": 0.0}  # a part, or what could not be made out
SAMPLED_CELLS = 64  # of a picture's finest level, and half as many of each next one
SAME_MASK_IOU = 0.7
MASK_INVERSE_PENALTY, CELL_INVERSE_PENALTY = 0.0004, 0.003
SHAPE_WEIGHT = 4  # the few numbers of a shape are penalised less than the thousand features


def labelled_segments(data, segmenter, pictures):
    """Give each label's segment, target and file, and add to `pictures`.

    A mask that its prompt no longer gives is left out.
    """
    files = {file.name: file for folder in ("coco/images", "video", "caviar") for file in (data / folder).iterdir()}
    files[demo_clip().name] = demo_clip()
    expect_sizes([])
    with Path(__file__).with_name("objectness_labels.csv").open(newline="") as table:
        for (name, number), rows in groupby(csv.DictReader(table), lambda row: (row["file"], int(row["frame"]))):
            [sequence], _ = find_sequences([str(files[name])], MiningSettings())
            frame = next(each for each in read_sequence(sequence) if each.number == number)
            [encoded] = segmenter([picture := frame.read(size := (frame.width, frame.height))])
            pictures.append((picture, encoded, name))
            for level, own in groupby(sorted(rows, key=itemgetter("level")), itemgetter("level")):
                own = list(own)
                boxes, points = (np.array([[row[key] for key in keys] for row in own], float) for keys in (EDGES, "xy"))
                masks = encoded.at_large_boxes(boxes) if level == "box" else encoded.at_points(points, int(level))
                segments = find_segments(masks, size, 0.4)
                for row, box in zip(own, boxes, strict=True):
                    nearest = max(segments, key=lambda each: iou(each.box, box), default=None)
                    if nearest and iou(nearest.box, box) >= SAME_MASK_IOU:
                        yield nearest, TARGETS[row["verdict"]], name


def drawn_segments(draw, seed, segmenter, pictures):
    """The same for drawn objects, each prompted as mining would."""
    for picture, outlines in draw(random := np.random.default_rng(seed)):
        [encoded] = segmenter([picture])
        pictures.append((picture, encoded, name := f"drawn {len(pictures)}"))
        for outline in outlines:
            x, y, width, height = cv2.boundingRect(outline)
            box, inside = np.array([x, y, x + width, y + height], float), np.argwhere(cv2.erode(outline, None))
            if len(outlines) > 2:
                prompted = [encoded.at_points(random.choice(inside[:, ::-1], 1))]
            else:
                coarse = encoded.at_points(random.choice(inside[:, ::-1], 4), np.array([1, 1, 2, 2]))
                prompted = [coarse, encoded.at_large_boxes(box[None])]
            for each in (segment for masks in prompted for segment in find_segments(masks, DRAWN_SIZE, 0.5)):
                if iou(each.box, box) >= SAME_MASK_IOU:
                    yield each, TARGETS["object"], name


def stain_segments(segmenter, pictures):
    """The same for whatever prompts on drawn stains give, alone or together."""
    for picture, centres in stained_pictures(np.random.default_rng(2)):
        [encoded] = segmenter([picture])
        pictures.append((picture, encoded, name := f"drawn {len(pictures)}"))
        prompted = encoded.at_points(np.tile(centres, (2, 1)), np.repeat((0, 1), len(centres)))
        yield from ((each, TARGETS["background"], name) for each in find_segments(prompted, DRAWN_SIZE, 0.5))


def prompted_cells(pictures, level, objectness):
    """Prompt a sample of cells, mostly unusual ones. Give their features, whether each is on an object, and files."""
    random, side = np.random.default_rng(level), CELL * 2**level
    for picture, encoded, name in pictures:
        embedding = encoded.embedding(level)[: -(-picture.shape[0] // side), : -(-picture.shape[1] // side)]
        odds = np.linalg.norm(embedding - embedding.mean((0, 1)), axis=-1).ravel() ** 3
        chosen = random.choice(len(odds), min(SAMPLED_CELLS >> level, len(odds)), replace=False, p=odds / odds.sum())
        rows, columns = np.unravel_index(chosen, embedding.shape[:2])
        points = aim(np.column_stack([columns, rows]), side, picture, np.zeros(picture.shape[:2], bool))
        segments = find_segments(encoded.at_points(points, level), picture.shape[1::-1], MIN_CERTAINTY)
        on_object = np.zeros(picture.shape[:2], bool)
        for each in compress(segments, objectness(segments) > MiningSettings().min_proposal):
            paint(on_object, each.box, each.mask)
        yield from zip(embedding[rows, columns], on_object[tuple(points.astype(int).T[::-1])], repeat(name))


def fit(features, targets, inverse_penalty, shape_length=0):
    """Fit a logistic probe to soft targets. Give its intercept, then its weights on the features as they are."""
    mean, spread = features.mean(0), features.std(0)
    spread[:shape_length] /= SHAPE_WEIGHT
    standard = np.tile((features - mean) / spread, (2, 1))
    probe = LogisticRegression(C=inverse_penalty, max_iter=500)
    probe.fit(standard, np.repeat([1, 0], len(targets)), np.concatenate([targets, 1 - targets]))
    weights = probe.coef_[0] / spread
    return np.concatenate([probe.intercept_ - weights @ mean, weights]).astype(np.float32)


def fit_and_report(title, examples, *options):
    features, targets, files = map(np.array, zip(*examples, strict=True))
    targets, scores, clear = targets.astype(float), np.zeros(len(targets)), np.isin(targets, (0, 1))
    for seen, unseen in GroupKFold(4).split(features, groups=files):
        weights = fit(features[seen], targets[seen], *options)
        scores[unseen] = weights[0] + features[unseen] @ weights[1:]
    print(f"{title}: {len(targets)} examples, AUC {roc_auc_score(targets[clear], scores[clear]):.3f} on held-out files")
    return fit(features, targets, *options)


def fit_probes(data, proposer):
    segmenter, key, pictures = Segmenter(proposer, Engine(int8=True)), checkpoint_key(proposer), []
    solid = partial(solid_pictures, sorted((data / "coco/images").iterdir()))
    labelled = [*labelled_segments(data, segmenter, pictures), *drawn_segments(solid, 0, segmenter, pictures)]
    labelled += stain_segments(segmenter, pictures)
    with_flat = [*labelled, *drawn_segments(flat_pictures, 1, segmenter, pictures)]
    probes, length = {}, len(labelled[0][0].shape)
    for name, end in ((key, None), (SHAPE_ONLY, 1 + length)):
        examples = ([(inputs(segment)[1:end], *others) for segment, *others in own] for own in (labelled, with_flat))
        probes[name] = np.array([fit_and_report(name, own, MASK_INVERSE_PENALTY, length) for own in examples])
    cells = (prompted_cells(pictures, level, Objectness(probes[key])) for level in range(LEVELS))
    return probes | {key + CELLS: np.array([fit_and_report("cells", each, CELL_INVERSE_PENALTY) for each in cells])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--proposer", default=MiningSettings().proposer)
    arguments = parser.parse_args()
    save_file(load_file(PROBES) | fit_probes(arguments.data, fetch_weights(arguments.proposer)), PROBES)
