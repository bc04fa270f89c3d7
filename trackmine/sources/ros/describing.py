"""Describes each camera topic of a bag as a sequence."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from itertools import islice, pairwise
from typing import Any

import numpy as np

from trackmine.files import Location
from trackmine.schemas.recordings import PassedOver, Problem, Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.digests import digest
from trackmine.sources.kinds import Found
from trackmine.sources.pixel_range import SAMPLED_FRAMES, is_deep, robust_range
from trackmine.sources.ros.encodings import decode_image, is_depth
from trackmine.sources.ros.indexing import RecordedTopic, index_topic, list_topics, parsed
from trackmine.sources.ros.messages import CAMERA_TYPES, ImageMessage
from trackmine.sources.ros.opening import open_storage
from trackmine.sources.ros.stereo_pairs import find_pairs, join_pair, read_camera_info, unpaired_lefts
from trackmine.sources.ros.storage import UNINDEXED, Contents, Message
from trackmine.sources.ros.topic_index import TopicIndex
from trackmine.sources.ros.video_topics import VideoStream, video_codec
from trackmine.sources.source import Unusable

_OTHER_IMAGES = re.compile("theora|FFMPEGPacket|H26[45]|DisparityImage", re.IGNORECASE)
_PAUSE = 4  # times its usual length, past which a segment holds a pause in the recording
_YEAR_2000 = 946_684_800 * 10**9  # an earlier time counts from a boot, or from the start of a simulation
_CLOCK_NOTES = {
    "recorder": "has header stamps that do not advance, so its frames are timed by when they were recorded",
    "count": "has no times that advance, so its frames are spaced by --fps",
}

Opening = list[tuple[Message, ImageMessage]]


def describe_bag(bag: Location, name: str, files: list[str], settings: SourceSettings) -> list[Found]:
    """Describe the cameras of a bag. `files` are the names in its folder, or [""] for a bag of one file."""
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
    sequences = list(_describe_cameras(bag, name, topics, openings, chosen, settings.fps))
    found += [
        each.model_copy(update={"notes": (*each.notes, *notes)}) if isinstance(each, Sequence) else each
        for each in sequences
    ]
    used = {*chosen, *(each.partner.camera for each in sequences if isinstance(each, Sequence) and each.partner)}
    skipped = {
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
        file = bag / name if name else bag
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
) -> Iterator[Sequence | Problem]:
    """A chosen left camera brings its right one, which then makes no sequence of its own."""
    infos = {topic: info for topic in openings if len(openings) > 1 and (info := read_camera_info(topic, topics))}
    pairs = find_pairs(infos, {topic: opening[0][1].format for topic, opening in openings.items()})
    described = {}
    for topic in [each for each in openings if each in chosen or each in map(pairs.get, chosen)]:
        try:
            index = index_topic(topics[topic], openings[topic], fps)
            described[topic] = _describe_camera(bag, name, topic, index, openings[topic][0][1])
        except (ValueError, Unusable) as error:
            yield _unreadable(bag, topic, error)
            continue
        total = sum(part.count(block) for part in topics[topic].parts for block in part.blocks)
        if lost := total - described[topic].expected_frames:
            yield Problem(uri=bag.uri, cause=f"is damaged: {lost:,} messages of {topic} are lost")
    causes = dict.fromkeys(unpaired_lefts(list(openings), pairs), "no CameraInfo states the baseline of its pair")
    for left, right in pairs.items():
        if left in described and right in described:
            try:
                described[left] = join_pair(described[left], described[right], infos)
                del described[right]
            except ValueError as error:
                causes[left] = str(error)
    for topic, sequence in described.items():
        if topic in chosen:
            notes = (f"is mined without 3D: {causes[topic]}",) if topic in causes else ()
            yield sequence.model_copy(update={"notes": (*sequence.notes, *notes)})


def _describe_camera(bag: Location, name: str, topic: str, index: TopicIndex, first: ImageMessage) -> Sequence:
    layout: dict[str, Any] = {"index": index.model_dump(mode="json")}
    notes = [_CLOCK_NOTES[index.clock]] if index.clock in _CLOCK_NOTES else []
    if codec := video_codec(first):
        video = VideoStream(codec=codec).inspected(index.shots(bag))
        shot, frame = next((s, each) for s, each in video.decode(index.shots(bag)) if not isinstance(each, str))
        layout |= {"video": video.model_dump(), "size": [frame.width, frame.height]}
        notes += [f"has its first keyframe at message {shot.number}, and is mined from there"] * (shot.number > 0)
    else:
        picture = next(_samples(bag, index, 1))
        layout["size"] = [picture.shape[1], picture.shape[0]]
        if is_deep(picture):
            layout["pixel_range"] = list(robust_range(_samples(bag, index, SAMPLED_FRAMES)))
    step, times = _timing(bag, index)
    is_dated = index.clock != "count" and _YEAR_2000 < index.origin < 1 << 63
    return Sequence(
        name=f"{name}_{re.sub(r'[/ ]+', '_', topic.strip('/'))}",
        kind="ros",
        uri=bag.uri,
        fingerprint=digest(topic, [(each.number, each.length, each.time, each.checksum) for each in index.segments]),
        opening=(digest(first.stamp, bytes(first.data)),),
        camera=topic,
        duration=round(times[len(index.segments) - 1][-1] + step, 6),
        expected_frames=sum(segment.length for segment in index.segments),
        start_time=datetime.fromtimestamp(0, UTC) + timedelta(microseconds=index.origin // 1000) if is_dated else None,
        notes=tuple(notes),
        layout=layout | {"step": step, "times": {str(place): own for place, own in times.items()}},
    )


def _samples(bag: Location, index: TopicIndex, count: int) -> Iterator[np.ndarray]:
    """Decode about `count` pictures, spread over a topic. It raises ValueError if none can be decoded."""
    places = np.unique(np.linspace(0, len(index.segments) - 1, max(count, 2)).round().astype(int)).tolist()
    each, fault, found = -(-count // len(places)), ValueError("none of its messages can be read"), 0
    for place in places:
        stride, goal = max(1, index.segments[place].length // each) if each > 1 else 1, found + each
        for shot in islice(index.shots(bag, place, place + 1), 0, None, stride):
            try:
                if isinstance(shot.image, ImageMessage):
                    yield decode_image(shot.image, bag)
                    found += 1
            except ValueError as error:
                fault = error
            if found == goal:
                break
    if not found:
        raise fault


def _timing(bag: Location, index: TopicIndex) -> tuple[float, dict[int, list[float]]]:
    """Find the usual seconds between frames, and the frames' times in the last segment and in those with a pause."""

    def times_in(place: int) -> list[float]:
        return [shot.time for shot in index.shots(bag, place, place + 1)]

    steps = [(b.time - a.time) / a.length / 1e9 for a, b in pairwise(index.segments)]
    last = times_in(len(steps))
    usual = float(np.median([*steps, *np.diff(last)] or [0.1]))
    return usual, {n: times_in(n) for n, step in enumerate(steps) if step > _PAUSE * usual} | {len(steps): last}


def _fits(topic: str, pattern: str) -> bool:
    return fnmatchcase(topic.strip("/"), pattern.strip("/"))


def _some(topics: list[str]) -> str:
    return ", ".join(topics[:20]) or "none"


def _unreadable(bag: Location, topic: str, error: Exception) -> Problem:
    cause = error.problem.cause if isinstance(error, Unusable) else error
    return Problem(uri=bag.uri, cause=f"{topic} cannot be mined: {cause}")
