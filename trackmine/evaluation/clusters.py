"""The paper's Figure 1: how well clusters agree with labels, as more and more outliers are dropped."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

OUTLIER_FRACTIONS = tuple(step / 20 for step in range(11))

_COCO = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, stop sign,
parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack, umbrella, handbag,
tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard, surfboard,
tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier,
toothbrush"""
COCO_CLASSES = frozenset(name.strip() for name in _COCO.split(","))


@dataclass(frozen=True)
class AmiCurve:
    """AMI at each of `OUTLIER_FRACTIONS`. It is None where fewer than two classes are left."""

    tracks: int
    classes: int
    ami: tuple[float | None, ...]
    own_fraction: float
    """The share of these tracks that the method itself called outliers."""
    own_ami: float | None

    def at(self, fraction: float) -> float | None:
        return self.ami[OUTLIER_FRACTIONS.index(fraction)]


def plain_label(label: str) -> str:
    """`Traffic_Light` and `traffic light` are one class."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split())


def ami_curves(
    labels: Sequence[str],
    cluster: np.ndarray,
    nearest_cluster: np.ndarray,
    outlier_score: np.ndarray,
) -> dict[str, AmiCurve]:
    """The curves for `all` labelled tracks and for the `non-COCO` ones. Each drops the oddest of its own tracks."""
    names, classes = np.unique([plain_label(label) for label in labels], return_inverse=True)
    order = np.argsort(outlier_score, kind="stable")
    novel = ~np.isin(names, list(COCO_CLASSES))[classes]
    return {
        title: _curve(classes[rows], nearest_cluster[rows], cluster[rows] < 0)
        for title, rows in (("all", order), ("non-COCO", order[novel[order]]))
    }


def _curve(classes: np.ndarray, clusters: np.ndarray, outlier: np.ndarray) -> AmiCurve:
    def ami(rows: slice | np.ndarray) -> float | None:
        if len(np.unique(classes[rows])) < 2:
            return None
        return float(adjusted_mutual_info_score(classes[rows], clusters[rows], average_method="max"))

    curve = tuple(ami(slice(round(len(classes) * (1 - fraction)))) for fraction in OUTLIER_FRACTIONS)
    own_fraction = float(outlier.sum() / max(1, len(outlier)))
    return AmiCurve(len(classes), len(np.unique(classes)), curve, own_fraction, ami(~outlier))


def draw_curves(curves: dict[str, dict[str, AmiCurve]], path: Path, form: str, creator: str) -> None:
    """A panel for each set of categories, and a line for each clustering. A circle marks its own outlier fraction."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, title in zip(figure.subplots(1, 2, sharey=True), ("all", "non-COCO"), strict=True):
        lines = []
        for both in curves.values():
            curve = both[title]
            lines += axes.plot(OUTLIER_FRACTIONS, np.array(curve.ami, float))
            if curve.own_fraction and curve.own_ami is not None:
                axes.plot(curve.own_fraction, curve.own_ami, "o", color=lines[-1].get_color())
        axes.set(title=f"{title} categories", xlabel="outlier fraction", ylabel="AMI", ylim=(0, 1.02))
        axes.grid(alpha=0.3)
    for text in axes.legend(lines, list(curves)).get_texts():
        text.set_parse_math(False)
    figure.savefig(path, format=form, dpi=130, metadata={"Software" if form == "png" else "Creator": creator})
