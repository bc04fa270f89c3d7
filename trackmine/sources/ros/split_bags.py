"""Finds the files that `rosbag record --split` cut one recording into, and describes each camera across them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.kinds import attempt_each
from trackmine.sources.listing import natural_key
from trackmine.sources.prober import probe
from trackmine.sources.ros.bags import describe_files

_NAME = re.compile(r"(.*?)(?:\d{4}(?:-\d\d){5})?_(\d+)\.bag(?:\.active)?")  # a prefix, when it was opened, a counter
_IDENTITY = {"name", "kind", "uri", "fingerprint", "camera", "duration", "expected_frames", "opening"}
_TOLERANCE = 2.0  # seconds of messages that a recorder may drop while it changes files


def bag_chains(sequences: list[Sequence]) -> Iterator[list[Sequence]]:
    """Chain the files of one folder and prefix whose counters, and whose camera's times, follow one another."""
    families = defaultdict(list)
    for each in sorted(sequences, key=lambda each: natural_key(each.uri)):
        if each.kind == "ros" and (name := _NAME.fullmatch((file := Location(each.uri)).name)):
            picture = tuple(each.layout["size"]), each.layout["index"]["clock"], each.partner and each.partner.camera
            families[file.parent.uri, name[1], each.camera, picture].append((int(name[2]), each))
    for family in families.values():
        chain, expected = list[Sequence](), None
        for counter, each in family:
            if chain and not (counter == expected and _leads_to(chain[-1], each)):
                yield chain
                chain = []
            chain, expected = [*chain, each], counter + 1
        yield chain


def join_bags(chapters: list[Sequence], settings: SourceSettings) -> Sequence | None:
    """Index the camera's topic over all of the files. It keeps the first one's name and place."""
    first, others = chapters[0], [Location(each.uri).name for each in chapters[1:]]
    file, chosen = Location(first.uri), settings.model_copy(update={"topic": (first.camera,)})
    for found in attempt_each(file, partial(probe, describe_files, file, first.name, ["", *others], chosen)):
        if isinstance(found, Sequence):
            readings = found.alternatives or (found,)
            whole = next((each for each in readings if _clock(each) == _clock(first)), readings[0])
            listed = [
                each.model_dump(mode="json", include=_IDENTITY) | {"layout": {"index": {"clock": _clock(each)}}}
                for each in chapters
            ]
            return whole.model_copy(update={"name": first.name, "layout": whole.layout | {"chapters": listed}})
    return None


def _leads_to(earlier: Sequence, later: Sequence) -> bool:
    step = earlier.layout["step"]
    gap = (later.layout["index"]["origin"] - earlier.layout["index"]["origin"]) / 1e9 - earlier.duration
    return -step < gap <= max(_TOLERANCE, step)


def _clock(sequence: Sequence) -> str:
    return sequence.layout["index"]["clock"]
