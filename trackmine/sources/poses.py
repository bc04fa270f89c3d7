"""Rigid poses, as (4, 4) matrices from a sensor to a world."""

import numpy as np


def rigid(rotations: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Join (..., 3, 3) rotations and (..., 3) positions into (..., 4, 4) poses."""
    poses = np.tile(np.eye(4), (*positions.shape[:-1], 1, 1))
    poses[..., :3, :3], poses[..., :3, 3] = rotations, positions
    return poses


def from_euler(angles: np.ndarray) -> np.ndarray:
    """Turn (..., 3) roll, pitch and yaw into (..., 3, 3) rotations, with R = Rz·Ry·Rx."""
    from scipy.spatial.transform import Rotation  # takes half a second, which most commands can do without

    return Rotation.from_euler("xyz", angles).as_matrix()


def interpolate_poses(times: np.ndarray, poses: np.ndarray, unknown: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Interpolate between two poses or more. NaN outside them, and within the intervals that are `unknown`."""
    from scipy.spatial.transform import Rotation, Slerp

    within = np.clip(wanted, times[0], times[-1])
    positions = np.column_stack([np.interp(within, times, axis) for axis in poses[:, :3, 3].T])
    found = rigid(Slerp(times, Rotation.from_matrix(poses[:, :3, :3]))(within).as_matrix(), positions)
    is_between = ~np.isin(within, times)
    found[(within != wanted) | (is_between & unknown[np.maximum(np.searchsorted(times, within) - 1, 0)])] = np.nan
    return found


def plain_matrix(matrix: np.ndarray) -> list[float]:
    """Flatten for a layout. It is rounded, so that the last bits of one machine's arithmetic do not reach a digest."""
    return (matrix.round(9) + 0.0).ravel().tolist()
