"""Brings one call's settings and recordings into a run, new or resumed."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from trackmine import __version__
from trackmine.errors import TrackmineError
from trackmine.inference.weights import fetch_weights
from trackmine.models.embedder import fetch_embedder
from trackmine.pipeline.earlier_mining import earlier_mining
from trackmine.schemas.manifest import MINING_ROLE, Manifest
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import MODEL_ROLES, ShardPlan
from trackmine.schemas.tables import TABLES
from trackmine.sources.changes import EarlierMining, SameFootage, could_be_same, is_at_its_path, match_footage
from trackmine.sources.spans import plan_spans
from trackmine.store import carrying
from trackmine.store.findings import has_findings, remove_findings
from trackmine.store.forgetting import retire, retire_strays
from trackmine.store.lock import LOCK_NAME, editing_lock
from trackmine.store.names import editing
from trackmine.store.run import Run, open_run
from trackmine.store.upgrade import upgrade
from trackmine.store.work import Work

_log = logging.getLogger(__name__)


def stored_manifest(run: Run) -> Manifest | None:
    """Read a run's manifest, or give None where one may be started without mixing with the user's files."""
    if (run.root / "manifest.json").exists():
        return open_run(run).manifest
    if run.root.filesystem.isfile(run.root.path):
        raise TrackmineError(f"{run.root} is a file; --out needs a folder")
    if in_the_way := [name for name in (*TABLES, "report") if (run.root / name).exists()] + [
        f"work/{name}" for name in run.work.names() if name not in ("staging", "logs", LOCK_NAME)
    ]:
        raise TrackmineError(f"{run.root} is not a run, and already holds {in_the_way[0]}; give another --out")
    return None


def settle_settings(given: Mapping[str, Any], manifest: Manifest | None) -> MiningSettings:
    """Parse the settings. A resumed run keeps those that it began with."""
    asked = MiningSettings.parse(given)
    if manifest is None:
        return asked
    kept = MiningSettings.parse(manifest.settings | {name: given[name] for name in given.keys() & asked.PER_INPUT})
    if differing := [name for name in given if getattr(asked, name) != getattr(kept, name)]:
        said = "; ".join(f"{name} is {getattr(kept, name)}, not {getattr(asked, name)}" for name in differing)
        raise TrackmineError(f"this run was mined with other settings: {said}. Leave those out, or give a new --out")
    return kept


def new_manifest(settings: MiningSettings) -> Manifest:
    fetch = dict.fromkeys(MODEL_ROLES, fetch_weights) | {MINING_ROLE: fetch_embedder}
    return Manifest(
        package_version=__version__,
        settings=settings.model_dump(mode="json", exclude=set(settings.PER_INPUT)),
        models={role: fetch[role](getattr(settings, role)).version for role in MODEL_ROLES},
    )


class _Change(NamedTuple):
    """A recording that is the same footage as before, under a new fingerprint."""

    before: Sequence
    plan: ShardPlan
    times: dict[float, float]


class Enrolment:
    """Decides which sequence of a run each found recording is, and plans its shards. Building one writes nothing.

    A changed recording takes its earlier version's place only once it is mined, so a failure hides no tracks.
    """

    def __init__(self, found: list[Sequence], run: Run | None, settings: MiningSettings) -> None:
        self.plans: list[ShardPlan] = []
        self.unplaced: list[carrying.UnplacedEdit] = []
        self._changes: list[_Change] = []
        earlier = {sequence.fingerprint: sequence for sequence in run.manifest.sequences} if run else {}
        # Corrections go by a sequence's name, so other footage may never take it.
        edited = run.query("SELECT DISTINCT sequence FROM names")["sequence"].drop_null().to_pylist() if run else []
        taken = {name.casefold() for name in edited + [sequence.name for sequence in earlier.values()]}
        unchanged = {each.fingerprint: earlier.pop(each.fingerprint) for each in found if each.fingerprint in earlier}
        for sequence in found:
            same = unchanged.get(sequence.fingerprint)
            candidates = (
                [same] if same else [each for each in reversed(earlier.values()) if could_be_same(sequence, each)]
            )
            if run and (matched := _first_match(sequence, candidates, Work(run))):
                self._continue(*matched, settings)
                earlier.pop(matched[0].fingerprint, None)
                continue
            if sequence.name.casefold() in taken:
                sequence = sequence.model_copy(update={"name": f"{sequence.name}_{sequence.fingerprint[:8]}"})
            spans = plan_spans(sequence, settings.shard_seconds, settings.carry_seconds)
            self.plans.append(ShardPlan(sequence=sequence, spans=spans))
        self._not_found = list(earlier.values())

    def register(self, run: Run, manifest: Manifest, inputs: list[str], problems: list[Problem]) -> Work:
        """Write the manifest and the plans. The caller holds the mining lock."""
        changed = {change.plan.sequence.fingerprint for change in self._changes}
        enrolled = [plan.sequence for plan in self.plans]
        listed = [each for each in enrolled if each.fingerprint not in changed] + self._missing(inputs)
        sequences = {sequence.fingerprint: sequence for sequence in manifest.sequences + listed}
        update = {"inputs": list(dict.fromkeys(manifest.inputs + inputs)), "sequences": list(sequences.values())}
        work = Work(upgrade(run.save_manifest(manifest.model_copy(update=update))))
        retire_strays(work)
        names = {sequence.name for sequence in enrolled}
        for waiting in (plan.sequence for plan in work.waiting_plans()):
            if waiting.name in names and waiting.fingerprint not in changed:  # it has changed again
                retire(work, waiting.fingerprint)
        for sequence in enrolled:
            for note in sequence.notes:
                _log.info("%s: %s", sequence.name, note)
        work.save_input_problems(inputs, problems)
        work.save_plans(self.plans)
        return work

    @contextmanager
    def publishing(self, work: Work) -> Iterator[tuple[Work, list[Sequence]]]:
        """Surround the writing of the tables: put changed recordings in their places, and carry the user's edits.

        Gives the run's records as they then stand, and the sequences whose tables are missing or behind.
        """
        done = work.ids("done")
        for change in self._changes:
            if _covers_what_was_mined(change, work, done):
                work = _swap(change, work)
            else:
                _log.info("%s keeps its earlier tracks until the part that changed is mined", change.before.name)
        published = set(work.run.stems("observations"))
        stale = work.unpublished()
        if replaced := [sequence for sequence in stale if sequence.fingerprint in published]:
            _set_aside(replaced, work)
        yield work, stale
        _mark_missing(work.run)
        self.unplaced = carrying.carry_edits(work.run)
        if self.unplaced:
            _log.warning("%s `trackmine status` lists them.", carrying.describe_unplaced(self.unplaced))

    def _continue(self, before: Sequence, same: SameFootage, mining: EarlierMining, settings: MiningSettings) -> None:
        if before.partner and not same.sequence.partner:
            raise TrackmineError(
                f"{same.sequence.uri} was mined as a stereo rig; give its right camera again, or a new --out"
            )
        kept = {"name": before.name, "ignore": same.sequence.ignore or before.ignore, "missing": False}
        sequence = same.sequence.model_copy(update=kept)
        spans = plan_spans(sequence, settings.shard_seconds, settings.carry_seconds, mining)
        self.plans.append(ShardPlan(sequence=sequence, spans=spans))
        if sequence.fingerprint != before.fingerprint:
            self._changes.append(_Change(before, self.plans[-1], same.times or {}))

    def _missing(self, inputs: list[str]) -> list[Sequence]:
        """Mark the sequences that this call would have found if they were still at their paths."""
        places, folders = {*inputs, *(plan.sequence.uri for plan in self.plans)}, tuple(f"{uri}/" for uri in inputs)
        expected = [each for each in self._not_found if each.uri in places or each.uri.startswith(folders)]
        gone = [sequence for sequence in expected if not sequence.missing and not is_at_its_path(sequence)]
        for sequence in gone:
            _log.info("%s is no longer at %s; its tracks and names stay in the run", sequence.name, sequence.uri)
        return [sequence.model_copy(update={"missing": True}) for sequence in gone]


def _first_match(
    found: Sequence, candidates: list[Sequence], work: Work
) -> tuple[Sequence, SameFootage, EarlierMining] | None:
    for before in candidates:
        mining = earlier_mining(before, work)
        if same := match_footage(found, mining):
            return before, same, mining
    return None


def _covers_what_was_mined(change: _Change, work: Work, done: set[str]) -> bool:
    earlier = work.plan(change.before)
    starts = [span.start for span in earlier.spans if span.digest in done] if earlier else []
    return not any(span.owns(start) for span in change.plan.spans if span.digest not in done for start in starts)


def _swap(change: _Change, work: Work) -> Work:
    """Put a changed recording in its earlier version's place. Until the manifest is saved, the run is as it was."""
    run, before, now = work.run, change.before, change.plan.sequence
    _log.info("%s has changed; its names and corrections follow their objects", now.name)
    _drop_findings(before, run)
    with run.connect() as connection, editing(connection, run):
        carrying.set_aside(connection, run, before)
        carrying.hand_over(connection, run, before, now, change.times)
        sequences = [now if each.fingerprint == before.fingerprint else each for each in run.manifest.sequences]
        work = Work(run.save_manifest(run.manifest.model_copy(update={"sequences": sequences})))
        retire(work, before.fingerprint)
    return work


def _set_aside(sequences: list[Sequence], work: Work) -> None:
    uris = {row["fingerprint"]: row["uri"] for row in work.run.table("sequences").to_pylist()}
    for sequence in sequences:
        if has_findings(work.run, sequence.name) and not work.has_only_moved(sequence, uris.get(sequence.fingerprint)):
            _drop_findings(sequence, work.run)
    with work.run.connect() as connection:
        connection.execute("SET parquet_metadata_cache = true")
        for sequence in sequences:
            carrying.set_aside(connection, work.run, sequence)


def _drop_findings(sequence: Sequence, run: Run) -> None:
    """Remove findings that were made for other tracks, but for those that the user has edited."""
    if has_findings(run, sequence.name):
        _log.info("%s has new tracks, so run `trackmine autolabel` again; what you edited stays", sequence.name)
        with editing_lock(run), run.connect(findings=False) as connection:
            carrying.adopt_found_tracks(connection, run, sequence)
            remove_findings(run, sequence.name)


def _mark_missing(run: Run) -> None:
    """Make the column `sequences.missing` agree with the manifest, without publishing anything else again."""
    missing = {sequence.fingerprint: sequence.missing for sequence in run.manifest.sequences}
    for row in run.table("sequences").to_pylist():
        if (fingerprint := row["fingerprint"]) in missing and row["missing"] != missing[fingerprint]:
            with run.table_writer("sequences", fingerprint, run.stamps("sequences", fingerprint)) as writer:
                writer.write_table(pa.Table.from_pylist([row | {"missing": missing[fingerprint]}], TABLES["sequences"]))
