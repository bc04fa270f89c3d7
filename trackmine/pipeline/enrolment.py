"""Brings one call's settings and recordings into a run, new or resumed."""

from collections.abc import Mapping
from typing import Any

from trackmine import __version__
from trackmine.errors import TrackmineError
from trackmine.inference.remote import fetch_weights
from trackmine.schemas.manifest import Manifest
from trackmine.schemas.recordings import Sequence, Span
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import MODEL_ROLES, ShardPlan
from trackmine.schemas.tables import TABLES
from trackmine.sources.spans import plan_spans
from trackmine.store.lock import LOCK_NAME
from trackmine.store.run import Run, open_run
from trackmine.store.work import Work


def stored_manifest(run: Run) -> Manifest | None:
    """None where a run may be started. It refuses a folder in which that would mix with the user's files."""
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
    """A resumed run keeps the settings that it began with."""
    asked = MiningSettings.parse(given)
    if manifest is None:
        return asked
    kept = MiningSettings.parse(manifest.settings | {name: given[name] for name in given.keys() & asked.PER_INPUT})
    if differing := [name for name in given if getattr(asked, name) != getattr(kept, name)]:
        said = "; ".join(f"{name} is {getattr(kept, name)}, not {getattr(asked, name)}" for name in differing)
        raise TrackmineError(f"this run was mined with other settings: {said}. Leave those out, or give a new --out")
    return kept


def new_manifest(settings: MiningSettings) -> Manifest:
    return Manifest(
        package_version=__version__,
        settings=settings.model_dump(mode="json", exclude=set(settings.PER_INPUT)),
        models={role: fetch_weights(getattr(settings, role)).version for role in MODEL_ROLES},
    )


def enrol(found: list[Sequence], run: Run | None, settings: MiningSettings) -> tuple[list[ShardPlan], list[Sequence]]:
    """Plans for the found sequences, under their names in the run, and the earlier sequences that they replace."""
    earlier = run.manifest.sequences if run else []
    known = {sequence.fingerprint: sequence for sequence in earlier}
    present = {sequence.fingerprint for sequence in found}
    by_place = {(each.uri, each.camera): each for each in earlier if each.fingerprint not in present}
    # A user's edits follow a sequence's name to its new tracks, so other footage may never take that name.
    edited = set(run.query("SELECT DISTINCT sequence FROM names")["sequence"].to_pylist()) if run else set()
    taken = {name.casefold() for name in edited | {sequence.name for sequence in earlier}}
    plans, replaced = [], []
    for sequence in found:
        same = known.get(sequence.fingerprint)
        before = same or by_place.pop((sequence.uri, sequence.camera), None)
        if before and before.partner and not sequence.partner:
            raise TrackmineError(
                f"{sequence.uri} was mined as a stereo rig; give its right camera again, or a new --out"
            )
        if same and not sequence.ignore:
            sequence = sequence.model_copy(update={"ignore": same.ignore})
        spans = plan_spans(sequence, settings.shard_seconds, settings.carry_seconds)
        if run and before and (same or before.name not in edited or _is_mended(before, sequence, spans, Work(run))):
            name = before.name
        else:
            name = f"{sequence.name}_{sequence.fingerprint[:8]}" if sequence.name.casefold() in taken else sequence.name
        replaced += [before] if before and not same else []
        plans.append(ShardPlan(sequence=sequence.model_copy(update={"name": name}), spans=spans))
    return plans, replaced


def _is_mended(before: Sequence, now: Sequence, spans: list[Span], work: Work) -> bool:
    """Whether a changed recording is the same footage: part of it is unchanged, or it was broken and is as long."""
    plan = work.plan(before)
    shards = {span.digest for span in plan.spans} if plan else set()
    was_broken = bool(shards & work.ids("failed")) and before.expected_frames == now.expected_frames
    return was_broken or any(span.digest in shards for span in spans)


def with_sequences(
    manifest: Manifest, inputs: list[str], enrolled: list[Sequence], replaced: list[Sequence]
) -> Manifest:
    sequences = {sequence.fingerprint: sequence for sequence in manifest.sequences + enrolled}
    for sequence in replaced:
        del sequences[sequence.fingerprint]
    update = {"inputs": list(dict.fromkeys(manifest.inputs + inputs)), "sequences": list(sequences.values())}
    return manifest.model_copy(update=update)
