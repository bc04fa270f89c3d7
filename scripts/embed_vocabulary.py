"""Write the vectors of the built-in vocabulary, which come with the package. Run it after changing the word lists.

python scripts/embed_vocabulary.py

Only new words are embedded. The model, SigLIP 2, is under Apache-2.0.
"""

from functools import partial

from trackmine.cli.console import ProgressDisplay
from trackmine.cores import usable_threads
from trackmine.discovery.vocabulary import BACKGROUND, FOLDER, OBJECTS, read_names, vector_file_name
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_weights
from trackmine.models.siglip import TextImageModel
from trackmine.schemas.settings.discovery import TextModelSettings
from trackmine.store.vector_cache import VectorCache

if __name__ == "__main__":
    engine = Engine(reduced_precision=False, threads=usable_threads())
    model = TextImageModel(fetch_weights(TextModelSettings().text_model), engine)
    with ProgressDisplay() as show:
        cache = VectorCache(FOLDER / vector_file_name(model), model.embed_texts)
        cache.get(read_names(BACKGROUND) + read_names(OBJECTS), partial(show, "Embedding words"))
