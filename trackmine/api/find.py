"""From video and a class's name, boxes or picture, to that class's tracks and detector."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trackmine.api.gallery import report
from trackmine.api.labels import autolabel
from trackmine.api.mine import Inputs, register
from trackmine.autolabelling.importing import import_file
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.pipeline.autolabel_driver import Autolabelled
from trackmine.progress import Progress, silent, split
from trackmine.schemas.recordings import Problem
from trackmine.schemas.settings.execution import WorkerSettings
from trackmine.schemas.settings.export import ImportSettings
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.schemas.settings.training import FindSettings, TrainingSettings
from trackmine.sources.images.decoding import as_rgb, read_picture
from trackmine.store.classes import current_names
from trackmine.store.edits import Rename
from trackmine.store.names import new_name
from trackmine.store.run import Run, open_run
from trackmine.store.saving import record
from trackmine.training.launch import parse_settings, train_detector
from trackmine.training.model_folder import Trained
from trackmine.training.searching import search_footage

ENOUGH_NAMED = 5  # tracks, from which a class is learnt without guesses
_REACH = 2.0  # seconds for which a given box is followed each way


@dataclass(frozen=True)
class Found:
    run: Run
    trained: Trained
    labelled: Autolabelled
    gallery: Location
    not_found: dict[str, str]
    """For each class that the footage does not seem to show, why, and what to do."""
    problems: list[Problem]


def find(
    inputs: Inputs,
    out: PathOrUrl,
    classes: str | Sequence[str] = (),
    *,
    boxes: PathOrUrl | None = None,
    examples: Mapping[str, PathOrUrl | Sequence[PathOrUrl]] | None = None,
    beam_options: Sequence[str] = (),
    progress: Progress | None = None,
    **settings: Any,
) -> Found:
    """Learn some classes, store their detector in `out`/model, and add their tracks in all of the footage to that run.

    A class is learnt from its `boxes` or named tracks, or else from its `examples`, or else from its name.
    `boxes` is a file that `import_labels` reads. The settings are those of `FindSettings` and `SourceSettings`.
    """
    reading = {name: settings.pop(name) for name in SourceSettings.model_fields if name in settings}
    chosen = FindSettings.parse({name: _plain(value) for name, value in settings.items()})
    training = parse_settings(chosen.model_dump(include=set(TrainingSettings.model_fields)))
    workers = chosen.model_dump(include=set(WorkerSettings.model_fields))
    wanted = {new_name(name): list[np.ndarray]() for name in ([classes] if isinstance(classes, str) else classes)}
    for name, files in (examples or {}).items():
        wanted[new_name(name)] = [
            _picture(each) for each in ([files] if isinstance(files, str | os.PathLike) else files)
        ]
    if not (wanted or boxes):
        raise TrackmineError("say what to find, with --class NAME or --boxes FILE")
    if boxes and not Location.of(boxes).exists():
        raise TrackmineError(f"--boxes: {os.fspath(boxes)} does not exist")
    if beam_options and not training.launcher:
        training = training.for_launching_machine()
    indexing, importing, searching, learning, labelling = split(
        progress or silent, 1, 2 * bool(boxes), 2 * (not boxes), 20, 6
    )
    registered = register(inputs, out, beam_options=beam_options, progress=indexing, **reading, **workers)
    if not (run := registered.run).query("FROM frames LIMIT 1"):
        raise TrackmineError(
            "\n".join(["no frame could be read", *(f"{each.uri}: {each.cause}" for each in registered.problems)])
        )
    if boxes:
        _import_examples(open_run(run), Location.of(boxes), list(wanted), importing)
    unseen = _without_examples(run := open_run(run), wanted)
    searched = search_footage(run, unseen, training, searching) if unseen else None
    not_found = searched.not_found if searched else {}
    if not_found and not boxes and len(not_found) == len(wanted):
        raise TrackmineError("\n".join(not_found.values()))
    trained = train_detector(
        [run], (run.root / "model").uri, (), training, learning, searched.boxes if searched else None
    )
    labelled = autolabel(
        run, trained.model.uri, beam_options=beam_options, progress=labelling, rate=chosen.rate, **workers
    )
    return Found(open_run(run), trained, labelled, report(run), not_found, [*registered.problems, *labelled.problems])


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _picture(file: PathOrUrl) -> np.ndarray:
    pixels = read_picture(Location.of(file))
    return as_rgb(pixels, (pixels.shape[1], pixels.shape[0]))


def _import_examples(run: Run, file: Location, asked: list[str], progress: Progress) -> None:
    """Boxes of one class, given with one name, are examples of that class, whatever their file calls them.

    A class of the user's own is renamed. One of the oracle's never is, since later video adds to it.
    """
    only = asked[0] if len(asked) == 1 else None
    in_file = import_file(run, file, None, ImportSettings(reach=_REACH), progress, subclass=only).classes
    if len(in_file) == len(asked) == 1 and in_file[0].casefold() != asked[0].casefold():
        with run.connect(findings=False) as connection:
            if current_names(connection).get(asked[0]) == in_file[0]:  # the user has renamed it since
                return
        note = "The boxes of %r are taken as examples of %r. To find both, give --class for each."
        logging.getLogger(__name__).info(note, in_file[0], asked[0])
        record(run, [Rename(in_file[0], asked[0])])


def _without_examples(run: Run, wanted: Mapping[str, list[np.ndarray]]) -> dict[str, list[np.ndarray]]:
    """The classes of which the run has no approved box and few named tracks, under the names that they have now."""
    with run.connect(findings=False) as connection:
        names, sql = (
            current_names(connection),
            """
            SELECT name, count(*) >= ? FROM categories WHERE verdict = 'named' GROUP BY name
            UNION ALL SELECT DISTINCT label, true FROM approved_boxes ORDER BY 2
        """,
        )
        known = {name.casefold(): (name, enough) for name, enough in connection.execute(sql, [ENOUGH_NAMED]).fetchall()}
    current = {names.get(name, name): pictures for name, pictures in wanted.items()}
    spelt = ((*known.get(name.casefold(), (name, False)), pictures) for name, pictures in current.items())
    return {name: pictures for name, enough, pictures in spelt if not enough}
