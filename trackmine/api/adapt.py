"""Teach a small detector one camera, with no labels."""

import os
from collections.abc import Sequence as Several
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from trackmine.cores import usable_threads
from trackmine.detectors.camera.camera import Camera
from trackmine.detectors.camera.seeds import DetectorSeeds, RunSeeds
from trackmine.detectors.camera.storage import Bookmarks, Card, ModelFolder, SoleWriter
from trackmine.detectors.camera.streaming import Pass
from trackmine.detectors.registry import find_detector, open_detector
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.inference.engine import Engine
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.settings.detection import AdaptSettings, LearningSettings
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence
from trackmine.sources.video.live import is_live, read_live
from trackmine.store.run import open_run


@dataclass(frozen=True)
class Adapted:
    out: Location
    label: str
    frames: int
    """Tracked by this call."""
    seeds: int
    """Instances that the model has learnt from, in all calls."""
    problems: list[Problem]


def adapt(
    inputs: PathOrUrl | Several[PathOrUrl], out: PathOrUrl, *, label: str | None = None, **settings: Any
) -> Adapted:
    """Learn a detector of the class `label` from recordings or a live stream, in one pass.

    A model that is already in `out` carries on, with its own class and settings. An interrupt saves it first.
    """
    folder = ModelFolder(Location.of(out))
    saved = folder.card() if folder.holds_model else None
    chosen = _settle(settings, label, saved, folder)
    paths = [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    sequences, problems = _find(paths, chosen, folder.root)
    engine = Engine.choose(chosen, usable_threads())
    with ExitStack() as stack:
        writer = SoleWriter(folder, stack, is_new=saved is None)
        seeds = _open_seeds(chosen.seeds, saved.label if saved else label or "", sequences, engine)
        learning = LearningSettings.parse(chosen.model_dump(include=set(LearningSettings.model_fields)))
        card = saved or Card.new(seeds.label, learning)
        camera = Camera(card.label, learning, card.features(engine, folder.root))
        this = Pass(camera, card, writer, folder.restore(camera) if saved else Bookmarks(), chosen, problems)
        stack.enter_context(threadpool_limits(1))  # the products are small, and idle threads would spin
        stack.enter_context(this.interrupts.deferred())
        try:
            for sequence in sequences:
                frames = read_sequence(sequence) if sequence else read_live(paths[0], chosen.reconnect_seconds)
                with seeds.detections(sequence) as detections:
                    this.learn_from(frames, sequence.fingerprint if sequence else None, detections)
            this.save()
        except KeyboardInterrupt:
            this.save()
            raise
    if not camera.has_learnt:
        faults = "".join(f"\n{problem.uri}: {problem.cause}" for problem in problems[:5])
        raise TrackmineError(
            f"no seed: in {this.frames:,} frames, {chosen.seeds} was sure of no {card.label} that could be tracked, so "
            f"no model was written; give footage that shows one, a lower --min-seed-score, or other --seeds{faults}"
        )
    return Adapted(folder.root, card.label, this.frames, camera.seeds, problems)


def _settle(given: dict[str, Any], label: str | None, saved: Card | None, folder: ModelFolder) -> AdaptSettings:
    """The settings of this call. A saved model supplies its own, and refuses others."""
    chosen = AdaptSettings.parse((saved.settings.model_dump() if saved else {}) | _with_full_paths(given))
    if saved is None:
        if not label:
            raise TrackmineError("say which class to learn, such as --class person")
        folder.require_free()
        return chosen
    pinned = saved.settings.model_dump()
    differences = [f"{name} = {kept}" for name, kept in pinned.items() if getattr(chosen, name) != kept]
    if label and label.strip().casefold() != saved.label.casefold():
        differences.append(f"class = {saved.label}")
    if differences:
        raise TrackmineError(
            f"{folder.root} was learnt with {', '.join(differences)}; keep that, or give another --out"
        )
    return chosen


def _with_full_paths(given: dict[str, Any]) -> dict[str, Any]:
    """A later call may be made from another folder."""
    named = {name: given[name] for name in ("seeds", "backbone") if isinstance(given.get(name), str | os.PathLike)}
    places = {name: Location.of(where) for name, where in named.items() if where != "oracle"}
    return given | {name: place.uri for name, place in places.items() if place.exists()}


def _find(paths: list[str], settings: AdaptSettings, out: Location) -> tuple[Several[Sequence | None], list[Problem]]:
    """None stands for a live stream."""
    if not any(map(is_live, paths)):
        return find_sequences(paths, settings, exclude=out)
    if len(paths) > 1 or settings.ignore_mask:
        raise TrackmineError("a live stream must be the only input, and takes no --ignore-mask")
    return [None], []


def _open_seeds(
    source: str, label: str, sequences: Several[Sequence | None], engine: Engine
) -> DetectorSeeds | RunSeeds:
    if source != "oracle" and (Location.of(source) / "manifest.json").exists():
        return RunSeeds(open_run(source), label, sequences)
    detector = open_detector(find_detector(source), engine)
    return DetectorSeeds(detector, label, "the oracle" if source == "oracle" else source)
