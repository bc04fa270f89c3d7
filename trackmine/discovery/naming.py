"""A suggested name for each cluster, from what the text-image model sees in a few of its members."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from trackmine.discovery.assignment import Clustering
from trackmine.discovery.neighbours import rows_by_label
from trackmine.discovery.text_search import StageProgress, crop_vectors
from trackmine.discovery.vocabulary import BACKGROUND, OBJECTS, read_names, word_vectors
from trackmine.models.siglip import TextImageModel
from trackmine.store.run import Run

_MEMBERS = (2, 5)  # of a cluster, the fewest and the most that are embedded
_CROPS = 400  # with more clusters than this allows, each gives fewer members
_TYPICAL_SHARE = 0.75  # members are spread over this share of the cluster, without its oddest
# The background words are a fiftieth of the vocabulary. Groups of objects give them under a tenth of the probability.
_BACKGROUND_SHARE = 0.1


@dataclass(frozen=True)
class SuggestedName:
    name: str
    probability: float
    """Of the name, or of background, among all the words."""
    background: bool


class Namer:
    """Names groups of a run's tracks from the user's `own` list, or else from the general vocabulary.

    The general vocabulary always takes part in telling background, or a short list would leave little else.
    """

    def __init__(self, run: Run, model: TextImageModel, own: Sequence[str], progress: StageProgress) -> None:
        objects, taken = read_names(OBJECTS), {name.lower() for name in own}
        general = [name for name in objects if name not in taken]
        background = [name for name in read_names(BACKGROUND) if name not in taken]
        self._words = [*own, *general, *background]
        self._offered, self._objects = len(own) or len(general), len(own) + len(general)
        self._vectors = model.logit_scale * word_vectors(model, self._words, partial(progress, "Embedding words"))
        self._crops, self._progress = crop_vectors(run, model), progress

    def suggest(self, groups: Sequence[Sequence[str]], stage: str) -> list[SuggestedName]:
        """Name each of one or more groups of track ids, by its members' mean logits."""
        vectors = self._crops.get([track for group in groups for track in group], partial(self._progress, stage))
        members = np.split(vectors, np.cumsum([len(group) for group in groups])[:-1])
        return [self._name(softmax(self._vectors @ own.mean(axis=0))) for own in members]

    def _name(self, probabilities: np.ndarray) -> SuggestedName:
        background = probabilities[self._objects :]
        if background.sum() > _BACKGROUND_SHARE:
            word = self._words[self._objects + background.argmax()]
            return SuggestedName(f"background ({word})", float(background.sum()), True)
        best = probabilities[: self._offered].argmax()
        return SuggestedName(self._words[best], float(probabilities[best]), False)


def typical_members(found: Clustering) -> list[np.ndarray]:
    """Choose a few rows of each cluster, in the clusters' order."""
    groups = rows_by_label(found.cluster)
    count = int(np.clip(_CROPS // len(groups), *_MEMBERS))
    chosen = []
    for rows in groups.values():
        last = max(_TYPICAL_SHARE * (len(rows) - 1), min(count, len(rows)) - 1)
        places = np.unique(np.linspace(0, last, count).round().astype(int))
        chosen.append(rows[np.argsort(found.outlier_score[rows], kind="stable")[places]])
    return chosen
