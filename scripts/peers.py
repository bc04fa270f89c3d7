"""What a user would run instead: the oracle on every frame, alone or before a stock tracker.

    python scripts/peers.py stock|tuned OUT.npz FOLDER...

`stock` is `transformers` in fp32. `tuned` is the oracle on trackmine's own engine, followed by ByteTrack.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

ORACLE = "facebook/detr-resnet-50"
CAR = 3
MIN_SCORE = 0.1


def frames(folders: Iterable[Path]) -> Iterator[np.ndarray]:
    return (np.array(Image.open(file).convert("RGB")) for folder in folders for file in sorted(folder.iterdir()))


def stock_oracle(images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """For each image, rows of x1, y1, x2, y2, score, class."""
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    processor = AutoImageProcessor.from_pretrained(ORACLE)
    model = AutoModelForObjectDetection.from_pretrained(ORACLE).eval()
    for image in images:
        with torch.inference_mode():
            pixels = processor(images=image, return_tensors="pt").pixel_values
            output = model(pixels.contiguous(memory_format=torch.channels_last))  # the faster layout on a processor
        (found,) = processor.post_process_object_detection(output, MIN_SCORE, [image.shape[:2]])
        yield np.column_stack([found["boxes"], found["scores"], found["labels"]])


def tuned_oracle(images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    from trackmine.detectors.protocol import Resolution
    from trackmine.detectors.registry import open_detector
    from trackmine.inference.engine import Engine
    from trackmine.inference.weights import fetch_weights

    engine = Engine(threads=len(os.sched_getaffinity(0)))
    oracle = open_detector(fetch_weights(ORACLE), engine, Resolution(pixels=1333 * 402))
    for image in images:
        (found,) = oracle([image])
        found = found[found.scores > MIN_SCORE]
        yield np.column_stack([found.boxes, found.scores, found.probabilities.argmax(1)])


def track_cars(name: str, least: float, detections: Iterable[np.ndarray], images: Iterable[Any]) -> np.ndarray:
    """Rows of frame, id, x1, y1, x2, y2, from one of the `trackers` package, fed the cars above a score."""
    import supervision
    import trackers

    tracker, rows = getattr(trackers, f"{name}Tracker")(frame_rate=10), []
    for frame, (found, image) in enumerate(zip(detections, images, strict=False)):
        cars = found[(found[:, 5] == CAR) & (found[:, 4] >= least)]
        given = supervision.Detections(cars[:, :4], confidence=cars[:, 4], class_id=np.zeros(len(cars), int))
        tracked = tracker.update(given, image) if name == "BoTSORT" else tracker.update(given)
        rows += [(frame, each, *box) for each, box in zip(tracked.tracker_id, tracked.xyxy, strict=True) if each >= 0]
    return np.array(rows).reshape(-1, 6)


if __name__ == "__main__":
    kind, out, *folders = sys.argv[1:]
    answers = list((stock_oracle if kind == "stock" else tuned_oracle)(frames(map(Path, folders))))
    if kind == "tuned":
        track_cars("ByteTrack", 0.7, answers, answers)
    np.savez(out, *answers)
