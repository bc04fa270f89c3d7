"""A sequence's frames, numbered and posed in one world as its shards are read in order."""

from array import array
from typing import Any

import numpy as np

from trackmine.schemas.shards import ShardResult

POSE_MEMORY = 15.0  # seconds: more than stitching looks back


class Timeline:
    def __init__(self) -> None:
        self._columns = array("d")  # time, number, width, height of each frame
        self._count = 0
        self.poses: dict[float, np.ndarray] = {}

    def skip(self, frames: int) -> None:
        """Leave room for a shard that is not mined."""
        self._count += frames

    def add(self, result: ShardResult) -> list[dict[str, Any]]:
        """Take in a shard's frames, and give their rows."""
        self._chain_poses(result)
        has_odometry = any(frame.pose is not None for frame in result.frames)
        rows = []
        for frame in result.frames:
            number = self._count if frame.number is None else frame.number
            self._count += 1
            self._columns.extend((frame.time, number, frame.width, frame.height))
            pose = frame.pose if has_odometry else self.poses.get(frame.time)
            rows.append(
                frame.model_dump(include={"time", "width", "height", "locator"})
                | {"frame": number, "pose": None if pose is None else pose.ravel(), "ground_plane": frame.ground_plane}
            )
        return rows

    def frames(self) -> np.ndarray:
        """Rows of time, number, width, height."""
        return np.array(self._columns).reshape(-1, 4)

    def _chain_poses(self, result: ShardResult) -> None:
        """A shard's estimated poses start anew, so they are moved to agree with the last one before it."""
        if not result.frames:
            return
        start, own = result.frames[0].time, dict(zip(result.pose_times, result.poses, strict=True))
        shared = [time for time in own if time in self.poses and time < start]
        to_world = self.poses[shared[-1]] @ np.linalg.inv(own[shared[-1]]) if shared else np.eye(4)
        earlier = {time: pose for time, pose in self.poses.items() if start - POSE_MEMORY < time < start}
        self.poses = earlier | {time: to_world @ pose for time, pose in own.items() if time >= start}
