"""Which track follows the same object as another, when a recording has been mined twice.

Both functions give the columns `source_id` and `track_id`, with each `track_id` at most once.
"""

import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.store.run import Run

MIN_IOU = 0.5

_SHARED = (
    "greatest(least(a.x2, b.x2) - greatest(a.x1, b.x1), 0) * greatest(least(a.y2, b.y2) - greatest(a.y1, b.y1), 0)"
)
_IOU = f"{_SHARED} / greatest((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - {_SHARED}, 1e-9)"


def counterparts_by_box(run: Run, edits: pa.Table) -> pa.Table:
    """For edits whose tracks are gone, the track that best fits the one box that an edit keeps."""
    with run.connect() as connection:
        connection.register("edits", edits)
        return connection.sql(
            f"""
            SELECT source_id, track_id FROM (
                SELECT a.track_id AS source_id, b.track_id, {_IOU} AS iou
                FROM edits AS a JOIN observations AS b USING (sequence, frame) WHERE iou >= {MIN_IOU}
                QUALIFY row_number() OVER (PARTITION BY a.track_id ORDER BY iou DESC, b.track_id) = 1
            ) QUALIFY row_number() OVER (PARTITION BY track_id ORDER BY iou DESC, source_id) = 1
            """
        ).to_arrow_table()


def counterparts_by_path(source: Run, target: Run, edits: pa.Table) -> pa.Table:
    """For each track of `target`, the edited track of `source` that it overlaps for half of the shorter one's frames.

    Tracks without edits compete too, so that a verdict on a duplicate does not pass to the object that it lay on.
    """
    names_in_target = dict(
        zip(*target.query("SELECT fingerprint, sequence FROM sequences").to_pydict().values(), strict=True)
    )
    edited = source.query(
        "SELECT sequence, fingerprint FROM sequences WHERE sequence IN (SELECT unnest(?))",
        [edits["sequence"].unique().to_pylist()],
    ).to_pylist()
    shared = [
        (row["sequence"], names_in_target[row["fingerprint"]])
        for row in edited
        if row["fingerprint"] in names_in_target
    ]
    if not shared:
        raise TrackmineError(f"{target.root} has none of the recordings that are named in {source.root}")
    boxes = """
        SELECT track_id, frame, x1, y1, x2, y2, count(*) OVER (PARTITION BY track_id) AS length
        FROM observations WHERE sequence = ?
    """
    pairs = []
    with source.connect() as before, target.connect() as after:
        after.register("edits", edits)
        for old_name, new_name in shared:
            after.register("old", before.sql(boxes, params=[old_name]).to_arrow_table())
            found = after.sql(
                f"""
                SELECT source_id, track_id FROM (
                    SELECT a.track_id AS source_id, b.track_id, sum({_IOU}) / (a.length + b.length - count(*)) AS fit
                    FROM old AS a JOIN ({boxes}) AS b USING (frame) WHERE {_IOU} >= {MIN_IOU}
                    GROUP BY a.track_id, b.track_id, a.length, b.length
                    HAVING 2 * count(*) >= least(a.length, b.length)
                    QUALIFY row_number() OVER (PARTITION BY b.track_id ORDER BY fit DESC, a.track_id) = 1
                ) WHERE source_id IN (SELECT track_id FROM edits)
                """,
                params=[new_name],
            )
            pairs.append(found.to_arrow_table())
    return pa.concat_tables(pairs)
