"""The mining statistics of the paper's Table 1."""

from dataclasses import dataclass

from trackmine.store.run import Run


@dataclass(frozen=True)
class MiningStatistics:
    sequences: int
    frames: int
    hours: float
    proposals: int
    tracks: int
    known_tracks: int
    unknown_tracks: int
    observations: int

    def rows(self) -> list[tuple[str, str]]:
        """Labels and values, for showing."""
        seconds = round(self.hours * 3600)
        return [
            ("sequences", f"{self.sequences:,}"),
            ("frames", f"{self.frames:,}"),
            ("duration", f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"),
            ("proposals", f"{self.proposals:,}"),
            ("tracks", f"{self.tracks:,}"),
            ("known tracks", f"{self.known_tracks:,}"),
            ("unknown tracks", f"{self.unknown_tracks:,}"),
            ("boxes a frame", f"{self.observations / max(1, self.frames):.1f}"),
        ]


def mining_statistics(run: Run) -> MiningStatistics:
    [row] = run.query(
        """
        FROM (
            SELECT count(*) AS sequences, coalesce(sum(frame_count), 0)::BIGINT AS frames,
                coalesce(sum(duration), 0) / 3600 AS hours
            FROM sequences
        ), (SELECT coalesce(sum(proposals), 0)::BIGINT AS proposals FROM keyframes), (
            SELECT count(*) AS tracks, count(label) AS known_tracks, count(*) - count(label) AS unknown_tracks,
                coalesce(sum(frame_count), 0)::BIGINT AS observations
            FROM tracks
        )
        """
    ).to_pylist()
    return MiningStatistics(**row)
