"""Traversals of the Oxford RobotCar data set: which cameras they have, and what is known of them."""

import re
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from trackmine.files import Location
from trackmine.schemas.recordings import Calibration, Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.kinds import Claim, attempt
from trackmine.sources.listing import Entry, first_present
from trackmine.sources.poses import plain_matrix
from trackmine.sources.robotcar.metadata import CameraModel, read_model, read_numbers, read_table, transforms
from trackmine.sources.robotcar.raw_frames import RobotCarFrames, list_frames, stamped_files
from trackmine.sources.source import frame_size

_SENSORS = ("stereo", "mono_left", "mono_rear", "mono_right")
# The three lenses of the stereo camera see one scene, so only the first of these that is present is mined.
_VIEWS = (
    {"stereo/left": "stereo_wide_left", "stereo/right": "stereo_wide_right"},
    {"stereo/centre": "stereo_narrow_left", "stereo/right": "stereo_narrow_right"},
    {"stereo/centre": "stereo_narrow_left"},
    {"stereo/left": "stereo_wide_left"},
    {"stereo/right": "stereo_wide_right"},
)
_MODEL_FOLDERS = ("models", "camera-models", "robotcar-dataset-sdk/models", "robotcar-dataset-sdk-master/models")
_FRAME_RATE = 16

View = dict[str, str]
"""The name of the camera model of each camera's folder, left first."""


def find_traversal(folder: Location, entries: list[Entry], settings: SourceSettings) -> Claim | None:
    if not (found := _find_views(folder, entries)):
        return None
    models = Location.of(settings.camera_models) if settings.camera_models else None
    return Claim([attempt(folder, partial(describe_view, found[0], view, models)) for view in found[1]])


def _find_views(folder: Location, entries: list[Entry]) -> tuple[Location, list[View]] | None:
    """The traversal and its views, if the folder is a traversal or one of its cameras."""
    if any(entry.name in _SENSORS and _has_sensor(folder, entry.name) for entry in entries):
        return folder, [view for sensor in _SENSORS for view in _views(folder, sensor)[:1]]
    if folder.name in _SENSORS and _has_sensor(folder.parent, folder.name):
        return folder.parent, _views(folder.parent, folder.name)[:1]
    if folder.parent.name == "stereo" and _has_sensor(traversal := folder.parent.parent, "stereo"):
        return traversal, [view for view in _views(traversal, "stereo") if f"stereo/{folder.name}" in view][:1]
    return None


def describe_view(traversal: Location, view: View, models: Location | None) -> Sequence:
    cameras, names = list(view), list(view.values())
    is_stereo = cameras[0].startswith("stereo/")
    layout: dict[str, Any] = {"cameras": cameras[:1]}
    calibration, notes = None, []
    wanted = [name + ending for name in names for ending in (".txt", "_distortion_lut.bin")]
    models = models or _find_models(traversal, wanted[0])
    if missing := next((name for name in wanted if not (models and (models / name).exists())), None):
        notes.append(f"has no {missing}, so it is mined distorted and without 3D; see --camera-models")
    elif models:
        tables = [models / name for name in wanted[1::2]]
        size = frame_size(list_frames(traversal, layout), traversal)
        for table in tables:
            read_table(table, size)
        left, *right = (read_model(models / name) for name in wanted[::2])
        baseline = float(np.linalg.norm((right[0].image_to_camera - left.image_to_camera)[:3, 3])) if right else None
        calibration = Calibration(fx=left.fx, fy=left.fy, cx=left.cx, cy=left.cy, baseline=baseline or None)
        layout = {"cameras": cameras if baseline else cameras[:1], "tables": [table.uri for table in tables]}
        if is_stereo:
            layout |= _odometry(traversal, models, left, notes)
    source = list_frames(traversal, layout)
    return Sequence(
        name=traversal.name if is_stereo else f"{traversal.name}_{cameras[0]}",
        kind="robotcar",
        uri=(traversal if is_stereo else traversal / cameras[0]).uri,
        fingerprint=source.identify(),
        opening=source.opening(),
        camera=cameras[0],
        duration=round(source.stills[-1].time + 1 / _FRAME_RATE, 6),
        expected_frames=len(source.stills),
        start_time=datetime.fromtimestamp(source.stamps[0] / 1e6, UTC),
        calibration=calibration,
        notes=tuple(notes),
        layout=layout,
    )


def open_robotcar(sequence: Sequence) -> RobotCarFrames:
    where = Location(sequence.uri)
    traversal = where if sequence.camera.startswith("stereo/") else where.parent
    return list_frames(traversal, sequence.layout, sequence.fingerprint)


def _has_sensor(traversal: Location, sensor: str) -> bool:
    is_dated = re.match("201[0-9](-[0-9]{2}){5}", traversal.name)
    return (bool(is_dated) or (traversal / f"{sensor}.timestamps").exists()) and bool(_views(traversal, sensor))


def _views(traversal: Location, sensor: str) -> list[View]:
    views = _VIEWS if sensor == "stereo" else ({sensor: sensor},)
    cameras = {camera for view in views for camera in view}
    present = {camera for camera in cameras if stamped_files(traversal / camera)}
    return [view for view in views if set(view) <= present]


def _find_models(traversal: Location, name: str) -> Location | None:
    places = (traversal, traversal.parent, traversal.parent.parent)
    model = first_present(place / folder / name for place in places for folder in _MODEL_FOLDERS)
    return model and model.parent


def _odometry(traversal: Location, models: Location, model: CameraModel, notes: list[str]) -> dict[str, Any]:
    """Visual odometry is preferred: it is smooth, where the INS jumps with its GPS."""
    file = first_present(traversal / name for name in ("vo/vo.csv", "vo.csv", "gps/ins.csv", "ins.csv"))
    if not file:
        return {}
    mount = model.image_to_camera  # the stereo camera's body is the vehicle's frame
    if file.name == "ins.csv":
        if extrinsics := first_present(place / "extrinsics/ins.txt" for place in (models.parent, traversal.parent)):
            mount = np.linalg.solve(transforms(read_numbers(extrinsics, 6)[None])[0], mount)
        else:
            notes.append("has no extrinsics/ins.txt beside its camera models, so the INS is taken to be at the camera")
    return {"odometry": file.uri, "mount": plain_matrix(mount)}
