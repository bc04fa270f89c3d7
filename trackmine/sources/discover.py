"""From a user's inputs to the sequences that they hold."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from glob import has_magic
from pathlib import PurePosixPath

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.recordings import PassedOver, Problem, Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.held_readings import as_mined
from trackmine.sources.ignore_masks import find_mask, pack_mask, read_mask
from trackmine.sources.images.folders import find_chosen_frames
from trackmine.sources.joining import chapters_of, join_chapters
from trackmine.sources.kinds import Found
from trackmine.sources.listing import entry_of, is_folder, is_frame, is_mask, real_path
from trackmine.sources.other_files import ARCHIVE, ARCHIVE_CAUSE, OtherFiles
from trackmine.sources.patterns import expand
from trackmine.sources.prober import probing_in_subprocess
from trackmine.sources.ros.split_bags import bag_chains, join_bags
from trackmine.sources.source import Unusable, frame_size
from trackmine.sources.source_kinds import open_source
from trackmine.sources.stereo_rig.pairs import join_rigs
from trackmine.sources.time_lapses import with_slowdown
from trackmine.sources.video.chapters import join_videos, video_chains
from trackmine.sources.walk import Walk

_WANTED = (
    "give a video, a folder of images, a ROS bag, a KITTI drive or split, a RobotCar traversal, or a folder of these"
)
_NAMED_PROBLEMS = 5
_MAX_NAMES = 12  # of one kind of thing that is passed over


@dataclass(frozen=True)
class Survey:
    """What the inputs hold."""

    sequences: list[Sequence]
    problems: list[Problem]
    passed_over: list[PassedOver]


def find_sequences(
    inputs: list[str], settings: SourceSettings, exclude: Location | None = None
) -> tuple[list[Sequence], list[Problem]]:
    """The distinct recordings in the inputs, and the files among them that cannot be used."""
    survey = survey_inputs(inputs, settings, exclude)
    return survey.sequences, survey.problems


def survey_inputs(
    inputs: list[str], settings: SourceSettings, exclude: Location | None = None, mined: Collection[Sequence] = ()
) -> Survey:
    """Sort the inputs into distinct recordings, files that cannot be used, and files that are not footage.

    `exclude` is the output folder. It is an error if an input is missing or empty, or if nothing can be used.
    `mined` are the sequences of the run, which keep the way in which they were first read.
    """
    mask, _, right_input, _ = (
        _existing(getattr(settings, name), name)
        for name in ("ignore_mask", "camera_models", "stereo_right", "stereo_calibration")
    )
    with probing_in_subprocess():
        if mask:
            read_mask(mask)
        excluded = {real_path(where) for where in (exclude, mask) if where}
        walk = Walk(settings, excluded)
        found = list(_search(inputs, walk))
        passed_over = list(dict.fromkeys(item for item in found if isinstance(item, PassedOver)))
        right = _right_camera(right_input, walk) if right_input else None
        found = [*_problems(found), *join_rigs(_sequences(found), right, settings)]
        held = [*mined, *(chapter for each in mined if "chapters" in each.layout for chapter in chapters_of(each))]
        recordings = readings = _distinct([each for sequence in _sequences(found) for each in as_mined(sequence, held)])
        for chains, join in ((video_chains, join_videos), (bag_chains, partial(join_bags, settings=settings))):
            joined: list[Found] = [*join_chapters(recordings, mined, chains(readings), join)]
            recordings = _distinct(_sequences(joined))
            passed_over += dict.fromkeys(item for item in joined if isinstance(item, PassedOver))
        found = [*_problems(found), *(_with_mask(with_slowdown(sequence), mask) for sequence in recordings)]
        read = {(each.uri, name) for each in readings for name in (each.camera, each.name)}
        passed_over = [each for each in passed_over if read.isdisjoint((each.uri, name) for name in each.names)]
        sequences, problems = _sequences(found), _problems(found)
        if unreadable := _unless_any_is_readable(sequences):
            sequences, problems = [], problems + unreadable
    if not sequences:
        named = [f"{problem.uri}: {problem.cause}" for problem in problems[:_NAMED_PROBLEMS]]
        more = [f"and {len(problems) - len(named)} more"] if len(problems) > len(named) else []
        raise TrackmineError("\n".join(named + more) or _nothing_to_mine(", ".join(inputs), passed_over))
    return Survey(_named_apart(sequences), problems, passed_over)


def count_passed_over(passed_over: list[PassedOver]) -> str:
    """Such as `12 depth maps, 1 depth topic (/camera/depth), 3 .txt files`."""
    counts, names = Counter[str](), defaultdict[str, dict[str, None]](dict)
    for item in passed_over:
        counts[item.what] += item.count
        names[item.what] |= dict.fromkeys(item.names)
    named = {what: f" ({', '.join(each)})" if 0 < len(each) <= _MAX_NAMES else "" for what, each in names.items()}
    return ", ".join(f"{count:,} {what}{'s' * (count != 1)}{named[what]}" for what, count in counts.most_common())


def _nothing_to_mine(text: str, passed_over: list[PassedOver]) -> str:
    archives = [Location(item.uri) / name for item in passed_over if item.what == ARCHIVE for name in item.names]
    only = f", only what is not footage: {count_passed_over(passed_over)}" if passed_over else ""
    named = [f"{archive} {ARCHIVE_CAUSE}" for archive in archives[:_NAMED_PROBLEMS]]
    return "\n".join([f"{text} holds nothing to mine{only}" + ("" if named else f"; {_WANTED}"), *named])


def _existing(text: str | None, setting: str) -> Location | None:
    if text is not None and not (text and Location.of(text).exists()):
        raise TrackmineError(f"--{setting.replace('_', '-')}: {text!r} does not exist")
    return Location.of(text) if text else None


def _search(inputs: list[str], walk: Walk) -> Iterator[Found]:
    """Search each input. A pattern's images are one sequence a folder, and so are all that are named one by one."""
    matches = {text: _resolve(text, walk) for text in inputs}
    chosen: dict[tuple[Location, str | None], set[str]] = defaultdict(set)
    for text, places in matches.items():
        is_pattern, found, holds_frames = places != [Location.of(text)], list[Found](), False
        rest = defaultdict(list)
        for where in places:
            if is_folder(where):
                found += walk.folder(where)
            elif is_frame(where.name) or is_mask(where.name):
                holds_frames = True
                if is_frame(where.name) and real_path(where) not in walk.excluded:
                    chosen[where.parent, text if is_pattern else None].add(where.name)
            elif is_pattern:
                rest[where.parent].append(entry_of(where))
            else:
                found += walk.file(where)
        found += [item for folder, entries in rest.items() for item in walk.entries(folder, entries)]
        if not holds_frames and all(isinstance(item, OtherFiles) for item in found):
            raise TrackmineError(_nothing_to_mine(text, [item for item in found if isinstance(item, PassedOver)]))
        yield from found
    for (folder, _), names in chosen.items():
        yield from find_chosen_frames(folder, names, walk.settings.fps)


def _resolve(text: str, walk: Walk) -> list[Location]:
    where = Location.of(text)
    if text and where.exists():
        return [where]
    if not (text and (matches := expand(where))):
        raise TrackmineError(f"{text} matches nothing" if has_magic(text) else f"{text or repr(text)} does not exist")
    while has_magic(where.uri):
        where = where.parent
    outputs = {folder for folder in {match.parent for match in matches} if walk.is_output(folder, within=where)}
    return [match for match in matches if match.parent not in outputs]


def _right_camera(where: Location, walk: Walk) -> Sequence:
    found = list(_search([where.uri], walk))
    for problem in _problems(found):
        raise Unusable(Location(problem.uri), problem.cause)
    if len(sequences := _sequences(found)) != 1:
        raise TrackmineError(f"--stereo-right: {where} holds {len(sequences)} recordings; give one video or folder")
    return sequences[0]


def _with_mask(sequence: Sequence, fallback: Location | None) -> Found:
    if not (file := find_mask(sequence) or fallback):
        return sequence
    try:
        size = frame_size(open_source(sequence), Location(sequence.uri))
        return sequence.model_copy(update={"ignore": pack_mask(read_mask(file), size, sequence, file)})
    except Unusable as fault:
        return fault.problem


def _unless_any_is_readable(sequences: list[Sequence]) -> list[Problem]:
    """It stops at the first good frame, since opening a frame of every sequence would slow planning."""
    problems = []
    for sequence in sequences:
        try:
            frame_size(open_source(sequence), Location(sequence.uri))
        except Unusable as fault:
            problems.append(fault.problem)
        else:
            return []
    return problems


def _sequences(found: list[Found]) -> list[Sequence]:
    return [item for item in found if isinstance(item, Sequence)]


def _problems(found: list[Found]) -> list[Problem]:
    return list(dict.fromkeys(item for item in found if isinstance(item, Problem)))


def _distinct(sequences: list[Sequence]) -> list[Sequence]:
    first: dict[str, Sequence] = {}
    for sequence in sequences:
        first.setdefault(sequence.fingerprint, sequence)
    return list(first.values())


def _named_apart(sequences: list[Sequence]) -> list[Sequence]:
    """Namesakes take the nearest folder that tells them apart, as in `monday_clip`, or else their fingerprint."""
    namesakes = defaultdict(list)
    for sequence in sequences:
        namesakes[sequence.name.casefold()].append(sequence)
    names = {sequence.fingerprint: sequence.name for sequence in sequences}
    for group in namesakes.values():
        folders = zip(*(reversed(PurePosixPath(sequence.uri).parts[1:-1]) for sequence in group), strict=False)
        if telling := next((level for level in folders if len(set(level)) > 1), None):
            names |= {s.fingerprint: f"{folder}_{s.name}" for s, folder in zip(group, telling, strict=True)}
        elif len(group) > 1 and all("only" in sequence.layout for sequence in group):
            names |= {s.fingerprint: f"{s.name}_{_pattern_name(s)}".rstrip("_") for s in group}
    uses = Counter(name.casefold() for name in names.values())
    names = {key: name if uses[name.casefold()] == 1 else f"{name}_{key[:8]}" for key, name in names.items()}
    return [sequence.model_copy(update={"name": names[sequence.fingerprint]}) for sequence in sequences]


def _pattern_name(sequence: Sequence) -> str:
    """What the names of a pattern's images share, less the digits of their counter: `cam1` of `cam1_0007.png`."""
    start, end, _ = sequence.layout["only"]
    return start.rstrip("0123456789").strip(" _-.") or end.lstrip("0123456789").strip(" _-.").partition(".")[0]
