"""Drives `autolabel`: choose the detector, detect in what is unfinished, and write the findings that are behind."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from trackmine.autolabelling.calibration import named_scores
from trackmine.autolabelling.cropping import run_embedder
from trackmine.autolabelling.evidence import AutolabelJob, AutolabelWork, Labelling, SequencePlan
from trackmine.autolabelling.planning import count_edits, is_written, plan_sequences, unlabelled
from trackmine.detectors.registry import find_detector
from trackmine.errors import TrackmineError
from trackmine.export.choice import Completeness
from trackmine.export.frame_choice import MISSING
from trackmine.export.image_files import missing_sequences
from trackmine.files import PathOrUrl
from trackmine.pipeline.dispatch import Dispatcher, ProgressPoller
from trackmine.schemas.manifest import ModelVersion
from trackmine.schemas.recordings import Problem
from trackmine.schemas.settings.export import AutolabelSettings
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.store.lock import mining_lock
from trackmine.store.run import Run
from trackmine.store.upgrade import upgrade

StageProgress = Callable[[str, float, int], None]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassFindings:
    """Counts of one class's tracks."""

    added: int
    """That mining had missed."""
    recognised: int
    """That were in the run without a name, and now have the class."""
    refined: int
    """That the user had named, and that now have the detector's boxes."""
    boxes: int


@dataclass(frozen=True)
class Autolabelled:
    model: str
    frames: int
    """That the detector ran on in this call, as opposed to reused."""
    classes: dict[str, ClassFindings]
    unusable: dict[str, str]
    """The named classes that were not looked for, each with the reason and what would help."""
    problems: list[Problem]
    """A sequence with one keeps its earlier findings."""


@dataclass(frozen=True)
class _ChosenDetector:
    model: ModelVersion
    classes: list[str] | None
    """Those to look for. None is all of a model that the user gave."""
    unusable: dict[str, str]


class AutolabelDriver:
    """Building one checks the runner's flags, and changes nothing."""

    def __init__(self, run: Run, settings: AutolabelSettings, flags: Sequence[str], progress: StageProgress) -> None:
        self._run, self._settings, self._progress, self._work = run, settings, progress, AutolabelWork(run.root)
        self._dispatcher = Dispatcher(run, flags, settings, [sequence.uri for sequence in run.manifest.sequences])
        with run.connect() as connection:  # before training, so that an edit made meanwhile counts as a later one
            self._edits = count_edits(connection)

    def label(self, model: PathOrUrl | None) -> Autolabelled:
        """Replace the run's findings by those of `model`, or of a detector trained on the run's names."""
        if model is not None:
            detector = _ChosenDetector(find_detector(model).version, None, {})
        elif not (detector := self._own_detector(None)).classes:
            reasons = " ".join(detector.unusable.values())
            raise TrackmineError(f"{reasons}\nNothing was labelled. --model {detector.model.id} applies it regardless.")
        everywhere = {sequence.name for sequence in self._run.manifest.sequences}
        frames, problems = self._apply(detector, everywhere, keep_others=False)
        return Autolabelled(detector.model.id, frames, self._count(), detector.unusable, problems)

    def complete(self, classes: Collection[str], sequences: Collection[str], may_detect: bool) -> Completeness:
        """Find the rest of some named classes in some sequences, where that is still to do."""
        missing = unlabelled(self._run, classes, sequences, self._edits if may_detect else None)
        wanted = sorted({name for own in missing.values() for name in own})
        reasons = dict.fromkeys(wanted, "--no-complete was given.")
        if wanted and may_detect:
            _log.info("Finding the rest of %s first; --no-complete skips this", ", ".join(wanted))
            try:
                detector = self._own_detector(wanted)
                problems = self._apply(detector, missing, keep_others=True)[1] if detector.classes else []
                reasons = {name: f"{each.uri}: {each.cause}." for each in problems[:1] for name in wanted}
                reasons |= detector.unusable
            except (TrackmineError, OSError) as error:
                reasons = dict.fromkeys(wanted, f"{error}.")
        return Completeness(sorted(set(classes) - reasons.keys()), reasons)

    def _own_detector(self, wanted: list[str] | None) -> _ChosenDetector:
        """Train on the run's names, unless that is done, and judge for which classes the detector can be used."""
        from trackmine.training.launch import named_class_detector

        named = self._run.query("SELECT DISTINCT name FROM categories WHERE source = 'user' AND name IS NOT NULL")
        if not any(wanted is None or name in wanted for name in named["name"].to_pylist()):
            raise TrackmineError("there is no named track to learn from; name some, or give `autolabel` a --model")
        given = self._settings.model_dump(include={"steps", "device", "precision"}, exclude_none=True)
        trained = named_class_detector(self._run, TrainingSettings.parse(given), self._progress)
        results = {each.name: each for each in trained.results if wanted is None or each.name in wanted}
        unusable = {name: f"{name} has no box to train on." for name in wanted or () if name not in results}
        for name, result in results.items():
            if result.usable is None:
                _log.warning("%s Check what is found.", result.advice)
            elif not result.usable:
                unusable[name] = result.advice
        return _ChosenDetector(find_detector(trained.model.uri).version, sorted(results.keys() - unusable), unusable)

    def _apply(
        self, detector: _ChosenDetector, sequences: Collection[str], keep_others: bool
    ) -> tuple[int, list[Problem]]:
        """Run both graphs, and give the number of frames that were detected in, and what failed."""
        work, is_own = self._work, detector.classes is not None
        labelling = Labelling(model=detector.model, is_own=is_own, rate=self._settings.rate, edits=self._edits)
        with mining_lock(self._run) as check_lock:
            upgrade(self._run)
            work.keep_only("failed", set())
            plans: dict[str, SequencePlan] = {}
            needed: set[str] = set()
            gone = [each for each in missing_sequences(self._run) if each.name in sequences]
            present = set(sequences) - {each.name for each in gone}
            for plan in plan_sequences(work.run, present, labelling, detector.classes, keep_others):
                needed.update(shard.id for shard in plan.shards)
                if not is_written(self._run, plan):
                    plans[work.save_plan(plan)] = plan
            frames = self._run_graphs(plans, detector.model, check_lock) if plans else 0
            failed = work.ids("failed") - work.ids("detected")
            for key, plan in plans.items():
                if not (failed & {key, *(shard.id for shard in plan.shards)} or is_written(self._run, plan)):
                    raise TrackmineError(f"the runner left {plan.sequence.name} undone; the same command carries on")
            problems = sorted(map(work.problem, failed), key=lambda problem: (problem.uri, problem.cause))
            problems += [Problem(uri=each.uri, cause=f"{each.name} {MISSING}") for each in gone]
            work.keep_only("plans", set())
            if not (keep_others or problems):
                work.keep_only("detected", needed)
        return frames, problems

    def _run_graphs(self, plans: dict[str, SequencePlan], model: ModelVersion, check_lock: Callable[[], None]) -> int:
        from trackmine.pipeline.graphs import detection_graph, findings_graph

        work, dispatcher, stored = self._work, self._dispatcher, self._work.ids("detected")
        pending = {
            each.id: len(each.frames) for plan in plans.values() for each in plan.shards if each.id not in stored
        }
        embedder = run_embedder(self._run)
        job = AutolabelJob(
            execution=self._settings, models={"detector": model, **({"embedder": embedder} if embedder else {})}
        )

        def finished() -> dict[str, float]:
            check_lock()
            return dict.fromkeys(work.ids("detected") | work.ids("failed"), 1.0)

        with dispatcher.workers(job, max(len(pending), 1)) as job:
            if pending:
                poller = ProgressPoller(pending, finished, partial(self._progress, "Detecting"))
                counts, reshuffles = (
                    {key: len(plan.shards) for key, plan in plans.items()},
                    dispatcher.runner.reshuffles,
                )
                dispatcher.run(lambda into: detection_graph(into, counts, job, work, reshuffles), poller.poll)
                poller.poll(last=True)
                stored = work.ids("detected")
            if ready := [key for key, plan in plans.items() if all(shard.id in stored for shard in plan.shards)]:
                self._progress("Linking", 0, len(ready))
                scores = self._named_scores(next(iter(plans.values())).labelling)
                dispatcher.run(lambda into: findings_graph(into, ready, scores, job, work), check_lock)
                self._progress("Linking", len(ready), len(ready))
        return sum(frames for shard, frames in pending.items() if shard in stored)

    def _named_scores(self, labelling: Labelling) -> dict[str, float]:
        """Calibrate on every sequence with names, and not only on those that are still to do."""
        named = self._run.query("SELECT DISTINCT sequence FROM names")["sequence"].to_pylist()
        return named_scores(self._work, plan_sequences(self._work.run, named, labelling, None, False))

    def _count(self) -> dict[str, ClassFindings]:
        rows = self._run.query(
            """
            SELECT category, count(*) FILTER (added), count(*) FILTER (NOT added AND name IS NULL),
                count(*) FILTER (NOT added AND name IS NOT NULL), sum(frame_count)::BIGINT
            FROM findings JOIN categories USING (track_id) WHERE category IS NOT NULL GROUP BY 1 ORDER BY 5 DESC, 1
            """
        )
        return {name: ClassFindings(*counts) for name, *counts in zip(*rows.to_pydict().values(), strict=True)}
