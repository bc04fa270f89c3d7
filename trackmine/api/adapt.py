"""Teach a small detector one camera, with no labels."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from collections.abc import Sequence as Several
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from trackmine.cores import usable_threads
from trackmine.detectors.camera.linear.camera import LinearCamera
from trackmine.detectors.camera.seeds import DetectorSeeds, RunSeeds
from trackmine.detectors.camera.storage import Bookmarks, Card, ModelFolder, SoleWriter
from trackmine.detectors.camera.streaming import Pass
from trackmine.detectors.compact import ONNX_FILE
from trackmine.detectors.decoding import decoding_apart
from trackmine.detectors.registry import find_detector, open_detector
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_weights
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.settings.detection import AdaptSettings, LearningSettings
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence
from trackmine.sources.video.live import is_live, read_live, without_secrets
from trackmine.store.run import open_run

if TYPE_CHECKING:
    from trackmine.detectors.camera.compact_camera import CompactCamera

Progress = Callable[[str, float, int], None]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Adapted:
    out: Location
    classes: dict[str, int]
    """For each, the seeds that the model has learnt from, in all calls. One with none is not learnt."""
    frames: int
    """Tracked by this call."""
    problems: list[Problem]

    @property
    def label(self) -> str:
        return ", ".join(self.classes)

    @property
    def seeds(self) -> int:
        return sum(self.classes.values())


def adapt(
    inputs: PathOrUrl | Several[PathOrUrl],
    out: PathOrUrl,
    *,
    label: str | Several[str] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Adapted:
    """Learn a detector of the class or classes in `label` from recordings or a live stream, in one pass.

    A model that is already in `out` carries on, with its own classes and settings. An interrupt saves it first.
    """
    folder, report = ModelFolder(Location.of(out)), progress or (lambda *_: None)
    saved, wanted = folder.card() if folder.holds_model else None, [label] if isinstance(label, str) else label or []
    chosen = _settle(settings, wanted, saved, folder)
    paths = [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    sequences, problems = _find(paths, chosen, folder.root)
    engine = Engine.choose(chosen, usable_threads())
    with decoding_apart(), ExitStack() as stack:
        writer = SoleWriter(folder, stack, is_new=saved is None)
        seeds = _open_seeds(chosen, saved.labels if saved else wanted, sequences, engine, report)
        learning = LearningSettings.parse(chosen.model_dump(include=set(LearningSettings.model_fields)))
        card = saved or Card.new(seeds.labels, learning)
        compact = _compact_camera(card, seeds.scores, engine) if chosen.detector == "compact" else None
        camera = compact or LinearCamera(card.labels[0], learning, card.features(engine, folder.root))
        this = Pass(camera, card, writer, folder.restore(camera) if saved else Bookmarks(), chosen, problems)
        stack.enter_context(threadpool_limits(1, "blas"))  # the products are small, and idle threads would spin
        try:
            with this.interrupts.deferred():
                _learn(this, sequences, paths[0], seeds)
        except KeyboardInterrupt:
            if compact and compact.updates and sequences == [None]:  # which is how a live stream usually ends
                _publish(compact.detector_files(), writer)
            raise
        if compact and compact.updates and not (folder.root / ONNX_FILE).exists():
            _finish(compact, writer, folder.root, chosen.steps, engine, report)
    if not camera.updates:
        faults = "".join(f"\n{problem.uri}: {problem.cause}" for problem in problems[:5])
        raise TrackmineError(
            f"no seed: in {this.frames:,} frames, {chosen.seeds} was sure of no {' or '.join(card.labels)} that could "
            "be tracked, so no model was written; give footage that shows one, a lower --min-seed-score, or other "
            f"--seeds{faults}"
        )
    return Adapted(folder.root, dict(zip(card.labels, camera.seeds, strict=True)), this.frames, problems)


def _learn(this: Pass, sequences: Several[Sequence | None], address: str, seeds: DetectorSeeds | RunSeeds) -> None:
    try:
        for sequence in sequences:
            with seeds.detections(sequence) as detections:
                if sequence:
                    this.learn_from(partial(read_sequence, sequence), sequence.uri, sequence.fingerprint, detections)
                else:
                    reading = partial(read_live, address, this.settings.reconnect_seconds)
                    this.learn_from(reading, without_secrets(address), None, detections)
        this.save()
    except KeyboardInterrupt:
        this.save()
        raise


def _compact_camera(card: Card, seed_scores: np.ndarray, engine: Engine) -> "CompactCamera":
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or torch's idle threads spin while the oracle runs
    from trackmine.detectors.camera.compact_camera import CompactCamera
    from trackmine.detectors.camera.online import OnlineTraining

    settings = card.settings
    training = OnlineTraining(fetch_weights(settings.backbone).folder, len(card.labels), engine)
    floors = np.full_like(seed_scores, settings.min_seed_score) if settings.min_seed_score else seed_scores
    return CompactCamera(card.labels, floors, settings, training)


def _finish(
    camera: "CompactCamera", writer: SoleWriter, out: Location, steps: int, engine: Engine, progress: Progress
) -> None:
    _publish(camera.final_files(steps, partial(progress, "Going over the examples")), writer)
    if out.is_local:  # so that the first `detect` does not wait for the conversion
        open_detector(find_detector(out.path), engine)


def _publish(files: dict[str, bytes], writer: SoleWriter) -> None:
    """Write a compact detector's files, and last its ONNX."""
    writer.add(files)
    _log.info("The model is saved. Writing %s", ONNX_FILE)
    with tempfile.TemporaryDirectory() as scratch:
        ModelFolder(Location.of(scratch)).add(files)
        # Apart, since the exporter makes its process print a page of leaks when it ends.
        command = [sys.executable, "-P", "-m", "trackmine.detectors.compact.onnx_export", scratch]
        export = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if export.returncode:
            cause = export.stderr.partition("nanobind:")[0].strip().rpartition("\n")[2] or f"status {export.returncode}"
            raise TrackmineError(f"writing {ONNX_FILE} failed ({cause}); the same command tries again")
        writer.add({ONNX_FILE: Path(scratch, ONNX_FILE).read_bytes()})


def _settle(given: dict[str, Any], labels: Several[str], saved: Card | None, folder: ModelFolder) -> AdaptSettings:
    """The settings of this call. A saved model supplies its own, and refuses others."""
    chosen = AdaptSettings.parse((saved.settings.model_dump() if saved else {}) | _with_full_paths(given))
    wanted = {label.strip().casefold() for label in labels}
    if saved is None:
        if chosen.detector == "linear" and len(wanted) > 1:
            raise TrackmineError("a linear detector learns one class; give one --class, or none of its settings")
        if not wanted:
            raise TrackmineError("say which class to learn, such as --class person")
        folder.require_free()
        return chosen
    pinned = saved.settings.model_dump()
    differences = [f"{name} = {kept}" for name, kept in pinned.items() if getattr(chosen, name) != kept]
    if wanted and wanted != {label.casefold() for label in saved.labels}:
        differences.append(f"class = {' and '.join(saved.labels)}")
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
    settings: AdaptSettings,
    labels: Several[str],
    sequences: Several[Sequence | None],
    engine: Engine,
    progress: Progress,
) -> DetectorSeeds | RunSeeds:
    source = settings.seeds
    if source == "oracle" or not (Location.of(source) / "manifest.json").exists():
        detector = open_detector(find_detector(source), engine)
        return DetectorSeeds(detector, labels, "the oracle" if source == "oracle" else source)
    seeds = RunSeeds(open_run(source), labels, sequences)
    if settings.detector == "compact" and seeds.named:
        from trackmine.training.launch import named_class_detector

        given = settings.model_dump(include={"steps", "device", "precision"}, exclude_unset=True)
        trained = named_class_detector(seeds.run, TrainingSettings.parse(given), progress)
        seeds.complete_with(open_detector(find_detector(trained.model.uri), engine))
    return seeds
