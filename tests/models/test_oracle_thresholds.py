"""Default thresholds follow the kind of model, and those that the user gives mean the model's own scores."""

from types import SimpleNamespace

import numpy as np
import pytest

from trackmine.detectors.protocol import Detections
from trackmine.mining import oracle
from trackmine.schemas.settings.mining import MiningSettings

SCORES = np.array([0.2, 0.35, 0.55, 0.75, 0.9, 0.97], np.float32)
CLASSES = ["car", "cone"]


@pytest.fixture
def run(monkeypatch):
    def run(probabilities, thresholds, **given):
        found = Detections(np.zeros((len(probabilities), 4)), probabilities, probabilities.max(1), CLASSES)
        detector = type("Fixed", (SimpleNamespace,), {"__call__": lambda self, images: [found]})
        stand_in = detector(classes=CLASSES, thresholds=np.array(thresholds), batch=1)
        monkeypatch.setattr(oracle, "open_detector", lambda *arguments: stand_in)
        loaded = oracle.Oracle(None, None, MiningSettings(**given))
        return loaded([None])[0], loaded.min_detection

    return run


@pytest.mark.parametrize("thresholds", [(0.95, 0.95), (0.5, 0.5), (0.95, 0.3)], ids=["softmax", "sigmoid", "both"])
@pytest.mark.parametrize("min_detection", [None, 0.3, 0.7, 0.95])
@pytest.mark.parametrize("min_label", [None, 0.4, 0.8])
def test_what_is_tracked_and_labelled_is_decided_on_the_models_own_scores(run, thresholds, min_detection, min_label):
    given = {name: value for name, value in [("min_detection", min_detection), ("min_label", min_label)] if value}
    found, least = run(np.kron(np.eye(2, dtype=np.float32), SCORES[:, None]), thresholds, **given)
    own, defaults = np.tile(SCORES, 2), np.repeat(thresholds, len(SCORES))
    tracked = found.objectness >= least
    assert (tracked == (own >= (min_detection or defaults))).all()
    labelled = found.objectness >= (min_label or oracle.TRUSTED)
    assert (labelled == (own >= (min_label or defaults)))[tracked].all()


def test_a_sigmoids_second_class_does_not_make_a_sure_detection_doubtful(run):
    found, _ = run(np.array([[0.85, 0.35]], np.float32), (0.5, 0.5))
    assert found.labels.tolist() == ["car"] and found.scores[0] > 0.95 and found.probabilities.sum() <= 1
