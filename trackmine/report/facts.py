"""The page about the run itself."""

from trackmine.report.catalogue import Json
from trackmine.store.run import Run
from trackmine.store.statistics import mining_statistics

LISTED_SEQUENCES = 200


def run_facts(run: Run) -> Json:
    sequences = run.query(
        f"""
        SELECT sequence, kind, frame_count, duration, stereo, complete, coalesce(known, 0) AS known,
            coalesce(unknown, 0) AS unknown, count(*) OVER () AS total
        FROM sequences LEFT JOIN (
            SELECT sequence, count(label) AS known, count(*) - count(label) AS unknown FROM tracks GROUP BY sequence
        ) USING (sequence) ORDER BY sequence LIMIT {LISTED_SEQUENCES}
        """
    )
    return {
        "title": run.root.name,
        "figures": mining_statistics(run).rows(),
        "sequences": sequences.to_pylist(),
        "models": {role: model.id for role, model in run.manifest.models.items()},
    }
