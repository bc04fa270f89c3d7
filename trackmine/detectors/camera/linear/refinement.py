"""Past the paper: two linear maps that tighten and rescore the mean's best windows.

They are fitted, whenever the model is saved, to a fixed-size sample of the windows seen so far.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.special import expit, logit

from trackmine.detectors.camera.linear.ensemble import MATCH, TOUCH
from trackmine.detectors.camera.linear.windows import CellMap, distinct
from trackmine.geometry.boxes import Boxes, centres, iou_matrix, sizes

CAPACITY = 4000
MEMORY = 10 * CAPACITY  # past this many windows, old ones fade, so that the sample follows a changing scene
JITTER = np.outer([0, 0.7, 1, 2], [0.15, 0.1, 0.2, 0.15])  # deviations of the four offsets, for four windows an object
WORST, OTHER_NEGATIVES = 8, 24  # taken from each frame
WRONG, RIGHT = 0.3, 0.7  # IoUs between which a window's label rises from 0 to 1
BOX_PENALTY, SCORE_PENALTY = 10.0, 20.0  # on the squared weights; for scores, on their distance from the mean
ITERATIONS = 40
# A barely right box is labelled 0.5. This lifts it to 0.7, which is where a user of the oracle draws the line.
LIFT = float(logit(0.7))
# A window's row of facts: its IoU with the nearest object, that object's confidence, and the offsets to it.
OVERLAP, CONFIDENCE, OFFSETS = 0, 1, slice(2, 6)


def offsets_to(targets: Boxes, windows: Boxes) -> np.ndarray:
    """R-CNN's: the shift of the centre in window sides, and the logarithm of the change in size."""
    return np.hstack([(centres(targets) - centres(windows)) / sizes(windows), np.log(sizes(targets) / sizes(windows))])


def moved_by(offsets: np.ndarray, windows: Boxes) -> Boxes:
    middle, extent = centres(windows) + offsets[:, :2] * sizes(windows), sizes(windows) * np.exp(offsets[:, 2:])
    return np.hstack([middle - extent / 2, middle + extent / 2])


@dataclass
class WindowSample:
    """A reservoir."""

    features: np.ndarray
    facts: np.ndarray
    seen: int = 0

    @classmethod
    def empty(cls, length: int) -> "WindowSample":
        return cls(np.zeros((0, length), np.float16), np.zeros((0, OFFSETS.stop), np.float32))

    def offer(
        self, cells: CellMap, proposals: Boxes, objects: Boxes, confidences: np.ndarray, random: np.random.Generator
    ) -> None:
        """Windows around the objects, and the mean's `proposals` (best first), both near them and away from them."""
        proposals = proposals[distinct(proposals, 0.5)]
        touching = iou_matrix(proposals, objects).max(1, initial=0) >= TOUCH
        near, far = random.permutation(proposals[touching])[: 2 * len(objects)], proposals[~touching]
        shaken = moved_by(random.normal(0, np.tile(JITTER, (len(objects), 1))), objects.repeat(len(JITTER), 0))
        windows = np.vstack([shaken, near, far[:WORST], random.permutation(far[WORST:])[:OTHER_NEGATIVES]])
        facts = np.zeros((len(windows), OFFSETS.stop))
        if len(objects):
            overlaps = iou_matrix(windows, objects)
            nearest = overlaps.argmax(1)
            facts = np.column_stack([overlaps.max(1), confidences[nearest], offsets_to(objects[nearest], windows)])
        self._keep(cells.describe(windows).astype(np.float16), facts.astype(np.float32), random)

    def _keep(self, features: np.ndarray, facts: np.ndarray, random: np.random.Generator) -> None:
        self.seen += len(facts)
        if room := CAPACITY - len(self.facts):
            self.features, self.facts = (
                np.vstack([self.features, features[:room]]),
                np.vstack([self.facts, facts[:room]]),
            )
        places = random.integers(min(self.seen, MEMORY), size=len(facts[room:]))
        kept = places < CAPACITY
        self.features[places[kept]], self.facts[places[kept]] = features[room:][kept], facts[room:][kept]


def fit_refinement(sample: WindowSample, mean: np.ndarray, trusted: float) -> np.ndarray:
    """(feature length, 5): four offsets by ridge regression, then a logit by logistic regression.

    Windows on an object whose confidence is, in hindsight, below `trusted` teach only the offsets.
    """
    overlaps = sample.facts[:, OVERLAP]
    sure = sample.facts[:, CONFIDENCE] >= trusted
    on_object = overlaps >= MATCH
    if not (sure & on_object).any():
        return np.column_stack([np.zeros((len(mean), 4)), mean]).astype(np.float32)
    near = sample.features[on_object].astype(np.float32)
    kernel = near @ near.T + BOX_PENALTY * np.eye(len(near), dtype=np.float32)
    tightening = near.T @ solve(kernel, sample.facts[on_object, OFFSETS], assume_a="pos")
    known = sure | (overlaps < WRONG)
    labels = ((overlaps[known] - WRONG) / (RIGHT - WRONG)).clip(0, 1)
    scoring = _logistic(sample.features[known].astype(np.float32), labels, mean)
    scoring[-1] += LIFT
    return np.column_stack([tightening, scoring]).astype(np.float32)


def _logistic(features: np.ndarray, labels: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Regularised towards the mean, as a tracker is. scikit-learn's cannot be, and takes no labels between 0 and 1."""

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ (mean + weights).astype(np.float32)
        loss = float((np.logaddexp(0, logits) - labels * logits).sum()) + SCORE_PENALTY * weights @ weights / 2
        return loss, (expit(logits) - labels) @ features + SCORE_PENALTY * weights

    return mean + minimize(cost, np.zeros(len(mean)), jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x
