"""Sorts the topics of a bag into cameras, stereo pairs, and what is passed over."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from trackmine.files import Location
from trackmine.schemas.recordings import PassedOver, Problem, Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.kinds import Found
from trackmine.sources.ros.encodings import is_depth
from trackmine.sources.ros.messages import CAMERA_TYPES, ImageMessage
from trackmine.sources.ros.opening import open_storage
from trackmine.sources.ros.stereo_pairs import CameraInfo, find_pairs, join_pair, read_camera_info, unpaired_lefts
from trackmine.sources.ros.storage import UNINDEXED, Contents, Message
from trackmine.sources.ros.topic_index import locate_file
from trackmine.sources.ros.topic_sequence import describe_topic
from trackmine.sources.ros.topics import RecordedTopic, index_topic, list_topics, parsed
from trackmine.sources.ros.twins import group_twins
from trackmine.sources.source import Unusable

_OTHER_IMAGES = re.compile("theora|FFMPEGPacket|H26[45]|DisparityImage", re.IGNORECASE)
_AS_MINED = "keeps the doubtful stamps by which it was mined; to time it anew, `trackmine forget` it first"

Opening = list[tuple[Message, ImageMessage]]


def describe_bag(bag: Location, name: str, files: list[str], settings: SourceSettings) -> list[Found]:
    """Describe the cameras of a bag. `files` are the names of its files, as `locate_file` takes them."""
    listed, found, notes = _read_contents(bag, files)
    topics = list_topics(listed)
    cameras = [topic for topic, recorded in topics.items() if recorded.topic.type in CAMERA_TYPES]
    chosen = [topic for topic in cameras if not settings.topic or any(_fits(topic, each) for each in settings.topic)]
    for pattern in settings.topic:
        if not any(_fits(topic, pattern) for topic in cameras):
            found.append(Problem(uri=bag.uri, cause=f"has no camera topic {pattern}; it has {_some(cameras)}"))
    openings, depths = {}, []
    for topic in cameras:
        try:
            opening = parsed(topics[topic].topic, topics[topic].opening())
        except ValueError as error:
            found += [_unreadable(bag, topic, error)] * (topic in chosen)
            continue
        if is_depth(topic, opening[0][1], topic.strip("/") in [each.strip("/") for each in settings.topic]):
            depths.append(topic)
        else:
            openings[topic] = opening
    described, by_header, problems = _describe_cameras(bag, name, topics, openings, chosen, settings.fps)
    named = [topic for topic in chosen if topic.strip("/") in [each.strip("/") for each in settings.topic]]
    groups = group_twins([each.model_copy(update={"notes": (*each.notes, *notes)}) for each in described], named)
    for group in groups:
        readings = [*group, *(each for each in by_header if each.camera in [twin.camera for twin in group])]
        found.append(group[0].model_copy(update={"alternatives": tuple(readings) if readings[1:] else ()}))
    found += problems
    used, mined = {*chosen, *_topics(described)}, _topics([group[0] for group in groups])
    skipped = {
        "duplicate topic": sorted(_topics(described) - mined),
        "depth topic": [topic for topic in depths if topic in chosen],
        "unchosen topic": [topic for topic in cameras if topic not in used],
        "unsupported image topic": [topic for topic in topics if _OTHER_IMAGES.search(topics[topic].topic.type)],
    }
    found += [
        PassedOver(uri=bag.uri, what=what, count=len(own), names=tuple(own)) for what, own in skipped.items() if own
    ]
    return found or [PassedOver(uri=bag.uri, what="camera-less bag", names=(bag.name,))]


def _read_contents(
    bag: Location, files: list[str]
) -> tuple[list[tuple[str, Location, Contents]], list[Found], list[str]]:
    """Read the table of contents of each file, with the problems and notes that this gives."""
    listed, problems, notes = [], list[Found](), []
    for name in files:
        file = locate_file(bag, name, files[0])
        try:
            with open_storage(file) as storage:
                contents = storage.contents()
        except FileNotFoundError:
            problems.append(Problem(uri=file.uri, cause="is listed in the bag's metadata.yaml, and is missing"))
            continue
        except Unusable as fault:
            problems.append(fault.problem)
            continue
        listed.append((name, file, contents))
        held = f"{sum(sum(block.counts.values()) for block in contents.blocks):,} messages"
        if contents.fault == UNINDEXED:
            notes.append(f"{UNINDEXED}, as when a recorder is killed; its {held} were found by reading through it")
        elif contents.fault:
            problems.append(Problem(uri=file.uri, cause=f"{contents.fault}; the {held} that it still holds are used"))
    return listed, problems, notes


def _describe_cameras(
    bag: Location,
    name: str,
    topics: dict[str, RecordedTopic],
    openings: dict[str, Opening],
    chosen: list[str],
    fps: float,
) -> tuple[list[Sequence], list[Sequence], list[Problem]]:
    """Give the chosen cameras, the same timed by their stamps if any of those are not believed, and the problems."""
    infos = {topic: info for topic in openings if len(openings) > 1 and (info := read_camera_info(topic, topics))}
    pairs = find_pairs(infos, {topic: opening[0][1].format for topic, opening in openings.items()})
    described, by_header, problems = {}, {}, []
    for topic in [each for each in openings if each in chosen or each in map(pairs.get, chosen)]:
        try:
            indexed, first = index_topic(topics[topic], openings[topic], fps), openings[topic][0][1]
            described[topic] = describe_topic(bag, name, topic, indexed.believed, first, indexed.note)
            if indexed.by_header:
                by_header[topic] = describe_topic(bag, name, topic, indexed.by_header, first, _AS_MINED)
        except (ValueError, Unusable) as error:
            problems.append(_unreadable(bag, topic, error))
            continue
        total = sum(part.count(block) for part in topics[topic].parts for block in part.blocks)
        if lost := total - described[topic].expected_frames:
            problems.append(Problem(uri=bag.uri, cause=f"is damaged: {lost:,} messages of {topic} are lost"))
    sequences, others = (
        [each for each in _paired(own, list(openings), pairs, infos) if each.camera in chosen]
        for own in (described, described | by_header if by_header else {})
    )
    return sequences, [each for each in others if each not in sequences], problems


def _paired(
    cameras: dict[str, Sequence], topics: list[str], pairs: dict[str, str], infos: dict[str, CameraInfo]
) -> Iterator[Sequence]:
    """A left camera takes its right one, which then makes no sequence of its own."""
    described = dict(cameras)
    causes = dict.fromkeys(unpaired_lefts(topics, pairs), "no CameraInfo states the baseline of its pair")
    for left, right in pairs.items():
        if left in described and right in described:
            try:
                described[left] = join_pair(described[left], described[right], infos)
                del described[right]
            except ValueError as error:
                causes[left] = str(error)
    for topic, sequence in described.items():
        notes = (f"is mined without 3D: {causes[topic]}",) if topic in causes else ()
        yield sequence.model_copy(update={"notes": (*sequence.notes, *notes)})


def _topics(sequences: list[Sequence]) -> set[str]:
    return {side.camera for each in sequences for side in (each, each.partner) if side}


def _fits(topic: str, pattern: str) -> bool:
    return fnmatchcase(topic.strip("/"), pattern.strip("/"))


def _some(topics: list[str]) -> str:
    return ", ".join(topics[:20]) or "none"


def _unreadable(bag: Location, topic: str, error: Exception) -> Problem:
    cause = error.problem.cause if isinstance(error, Unusable) else error
    return Problem(uri=bag.uri, cause=f"{topic} cannot be mined: {cause}")
