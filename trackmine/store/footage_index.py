"""Where each frame of a run's recording is, by its number."""

from dataclasses import dataclass

import duckdb
import numpy as np

from trackmine.errors import TrackmineError
from trackmine.schemas.recordings import Sequence
from trackmine.sources.read import fetch_frames, read_sequence
from trackmine.sources.source import Frame
from trackmine.store.run import Run, open_run


@dataclass(frozen=True)
class FootageIndex:
    """A sequence's rows of the table `frames`, in order."""

    recording: Sequence
    numbers: np.ndarray
    times: np.ndarray
    sizes: np.ndarray
    """(frames, 2): width and height."""
    locators: list[str]

    @classmethod
    def scan(cls, recording: Sequence) -> "FootageIndex":
        """Index a recording by reading all of it."""
        frames = (each for each in read_sequence(recording) if isinstance(each, Frame))
        if not (rows := [(each.number, each.time, (each.width, each.height), each.locator) for each in frames]):
            raise TrackmineError(f"{recording.uri} has no frame that can be read")
        numbers, times, sizes, locators = zip(*rows, strict=True)
        return cls(recording, np.array(numbers), np.array(times), np.array(sizes), list(locators))

    def row(self, frame: int) -> int:
        """Find a frame's row, or refuse a frame that the sequence lacks."""
        if self.numbers[row := self.nearest_row(frame)] != frame:
            first, last = self.numbers[[0, -1]]
            raise TrackmineError(f"{self.recording.name} has no frame {frame}; its frames run from {first} to {last}")
        return row

    def nearest_row(self, frame: int) -> int:
        return min(int(np.searchsorted(self.numbers, frame)), len(self.numbers) - 1)

    def fetch(self, frame: int) -> Frame:
        [found] = fetch_frames(self.recording, [self.locators[self.row(frame)]])
        return found

    def image(self, frame: int) -> np.ndarray:
        """Read one frame, as RGB at its full size."""
        found = self.fetch(frame)
        return found.read((found.width, found.height))


def footage_index(run: Run, connection: duckdb.DuckDBPyConnection, sequence: str) -> FootageIndex:
    """Index a sequence of a run. One that is registered and not yet mined is read through, to number its frames."""
    known = {recording.name: recording for recording in open_run(run).manifest.sequences}
    if sequence not in known:
        raise TrackmineError(f"{run.root} has no sequence {sequence!r}")
    sql = "SELECT frame, time, width, height, locator FROM frames WHERE sequence = ? ORDER BY frame"
    if not len(rows := connection.sql(sql, params=[sequence]).to_arrow_table()):
        return FootageIndex.scan(known[sequence])
    numbers, times, widths, heights = (column.to_numpy() for column in rows.columns[:4])
    return FootageIndex(known[sequence], numbers, times, np.stack([widths, heights], 1), rows["locator"].to_pylist())
