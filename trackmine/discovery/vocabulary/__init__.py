"""The words that clusters are named from, and the vectors of any words.

`objects.txt` is the general vocabulary, and `background.txt` names what is no object. Their vectors under the default
model come with the package, in a Parquet file that `scripts/embed_vocabulary.py` writes.
"""

import hashlib
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.inference.cache import cache_folder
from trackmine.models.siglip import PROMPT, TextImageModel
from trackmine.store.user_csv import read_user_text
from trackmine.store.vector_cache import VectorCache, read_vectors

FOLDER = Location.of(Path(__file__).parent)
OBJECTS, BACKGROUND = FOLDER / "objects.txt", FOLDER / "background.txt"
MOST_NAMES = 30_000


def read_names(file: Location) -> list[str]:
    """Read a list with one name a line. Empty lines, lines that start with # and repeats are left out."""
    names: dict[str, str] = {}
    for number, line in enumerate(unicodedata.normalize("NFC", read_user_text(file)).splitlines(), 1):
        if (name := " ".join(line.split())) and not name.startswith("#"):
            if not name.isprintable() or set(",;\t") & set(line.strip()):
                raise TrackmineError(f"{file}, line {number}: {line[:60]!r} is not one name; give one name a line")
            names.setdefault(name.lower(), name)
    if not 0 < len(names) <= MOST_NAMES:
        raise TrackmineError(f"{file} lists {len(names):,} names; give from 1 to {MOST_NAMES:,}, one a line")
    return list(names.values())


def narrower_names() -> dict[str, list[str]]:
    """Read which names of the general vocabulary are sorts of a broader one, as a sparrow is a bird."""
    lines = (line.split(": ") for line in read_user_text(FOLDER / "kinds.txt").splitlines())
    return {broad: sorts.split(", ") for broad, sorts in lines}


def vector_file_name(model: TextImageModel) -> str:
    return f"{hashlib.sha1(f'{model.version.revision} {PROMPT}'.encode()).hexdigest()[:16]}.parquet"


def word_vectors(
    model: TextImageModel, words: Sequence[str], progress: Callable[[float, int], None] | None = None
) -> np.ndarray:
    """Give a unit vector for each word or phrase: from the package, from this machine's cache, or from the model."""
    keys = [word.lower().replace("_", " ") for word in words]
    vectors = read_vectors(FOLDER / vector_file_name(model))
    if others := [key for key in keys if key not in vectors]:
        cache = VectorCache(Location.of(cache_folder() / "words" / vector_file_name(model)), model.embed_texts)
        vectors.update(zip(others, cache.get(others, progress), strict=True))
    return np.array([vectors[key] for key in keys], np.float32)
