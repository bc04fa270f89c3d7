"""Recognises bags. The libraries that read them are imported only once one is found."""

import re
from contextlib import suppress
from pathlib import PurePosixPath

import yaml

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.kinds import Claim, Found, attempt_each
from trackmine.sources.listing import Entry, natural_key
from trackmine.sources.source import Source

ENDINGS = (".bag", ".bag.active", ".mcap", ".mcap.zstd", ".db3", ".db3.zstd")
_METADATA = "metadata.yaml"
_PART = re.compile(r"(.+)_[0-9]+\.(db3|mcap)(\.zstd)?")


def find_bag(file: Location, settings: SourceSettings) -> list[Found]:
    name = next((file.name[: -len(each)] for each in ENDINGS if file.name.lower().endswith(each)), file.name)
    return describe_files(file, name, [""], settings)


def find_bag_folder(folder: Location, entries: list[Entry], settings: SourceSettings) -> Claim | None:
    """Claim the files of a ROS 2 bag: those that its metadata lists, or else those that are named after the folder."""
    present = {entry.name for entry in entries if not entry.is_folder}
    if not any(name.lower().endswith(ENDINGS) for name in present):
        return None
    listed = _listed_files(folder / _METADATA) if _METADATA in present else []
    numbered = [name for name in present if (part := _PART.fullmatch(name)) and part[1] == folder.name]
    if not (plain := sorted({name.removesuffix(".zstd") for name in listed or numbered}, key=natural_key)):
        return None
    # A recorder that compresses its files leaves the last one plain if it is killed, or leaves it in both forms.
    files = [name if name in present or f"{name}.zstd" not in present else f"{name}.zstd" for name in plain]
    found = attempt_each(folder, lambda: describe_files(folder, folder.name, files, settings))
    return Claim(found, {_METADATA, *(name + ending for name in plain for ending in ("", ".zstd", "-wal", "-shm"))})


def open_bag(sequence: Sequence) -> Source:
    from trackmine.sources.ros.camera_topic import BagCamera

    return BagCamera(sequence)


def describe_files(bag: Location, name: str, files: list[str], settings: SourceSettings) -> list[Found]:
    from trackmine.sources.ros.describing import describe_bag

    return describe_bag(bag, name, files, settings)


def _listed_files(metadata: Location) -> list[str]:
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError):
        paths = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        return [PurePosixPath(path).name for path in paths]
    return []
