"""Contact sheets of a run, a cluster or a track, and a drawn frame. It loads neither faiss nor torch."""

import base64
import io
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import duckdb
from jinja2 import Template
from PIL import Image, ImageDraw, ImageFont, ImageOps

from trackmine.errors import TrackmineError
from trackmine.geometry.shown_shape import scale_boxes
from trackmine.report.drawing import draw_track
from trackmine.report.footage import Footage, boxes_on_frame
from trackmine.report.track_pictures import CELL_SIDE, filmstrips, read_trajectories, tiles
from trackmine.store.picking import DESCRIBED_SQL, tracks_of_cluster
from trackmine.store.run import Run

ROWS = 12  # of each kind of group
ROW_TRACKS = 8
CLUSTER_TRACKS = 48
_GAP, _TEXT_HEIGHT = 4, 26  # pixels

_TEMPLATE = Template(
    """<div><b>{{ title }}</b>{% for caption, pictures in rows %}<div style="margin-top: 6px">{{ caption }}</div><div>
    {%- for name, data in pictures %}<img src="data:image/jpeg;base64,{{ data }}" alt="{{ name }}" title="{{ name }}"
    style="display: inline; height: {{ side }}px; margin: 0 3px 0 0">{% endfor %}</div>{% endfor %}</div>""",
    autoescape=True,
)


@dataclass(frozen=True, repr=False)
class Pictures:
    """Rows of pictures, which a notebook displays. Each row has a caption, and a JPEG by track id."""

    title: str
    rows: list[tuple[str, dict[str, bytes]]]

    def __repr__(self) -> str:
        return "\n".join([self.title, *(caption for caption, _ in self.rows)])

    def _repr_html_(self) -> str:
        rows = [
            (caption, [(track, base64.b64encode(jpeg).decode()) for track, jpeg in pictures.items()])
            for caption, pictures in self.rows
        ]
        return _TEMPLATE.render(title=self.title, rows=rows, side=CELL_SIDE)

    def image(self) -> Image.Image:
        """Lay the title, the captions and the pictures out as one image."""
        import matplotlib

        font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 14)
        pitch = CELL_SIDE + _GAP
        lines: list[str | list[bytes]] = [self.title]
        for caption, pictures in self.rows:
            jpegs = list(pictures.values())
            lines += [caption, *(jpegs[start : start + ROW_TRACKS] for start in range(0, len(jpegs), ROW_TRACKS))]
        tops = list(accumulate((_TEXT_HEIGHT if isinstance(line, str) else pitch for line in lines), initial=0))
        width = max(ROW_TRACKS * pitch, *(int(font.getlength(line)) + _GAP for line in lines if isinstance(line, str)))
        sheet = Image.new("RGB", (width + _GAP, tops[-1]), "white")
        for top, line in zip(tops, lines, strict=False):
            if isinstance(line, str):
                ImageDraw.Draw(sheet).text((_GAP, top + _TEXT_HEIGHT / 2), line, "black", font, anchor="lm")
                continue
            for column, jpeg in enumerate(line):
                picture = ImageOps.contain(Image.open(io.BytesIO(jpeg)), (width, CELL_SIDE))
                sheet.paste(picture, (_GAP + column * pitch, top))
        return sheet


def run_pictures(run: Run) -> Pictures:
    """Show the best tracks of the largest categories and clusters. As in `review`, a named cluster is in both."""
    with run.connect() as connection:
        groups = connection.sql(
            f"""
            WITH described AS (SELECT *, verdict IS DISTINCT FROM 'junk' AS kept {DESCRIBED_SQL}), members AS (
                SELECT 'category' AS kind, category AS title, * FROM described WHERE category IS NOT NULL
                UNION ALL SELECT 'cluster', 'Cluster ' || cluster, * FROM described WHERE cluster >= 0
                UNION ALL SELECT 'loose', 'In no cluster', * FROM described
                WHERE coalesce(cluster, -1) < 0 AND category IS NULL AND kept
            )
            SELECT kind, title, count(*), arg_max(track_id, (kept, coalesce(score, 1)), {ROW_TRACKS}),
                row_number() OVER (PARTITION BY kind ORDER BY count_if(kept) DESC, title) AS place
            FROM members GROUP BY kind, title ORDER BY kind, place
            """
        ).fetchall()
        [(total,)] = connection.sql("SELECT count(*) FROM categories WHERE verdict IS DISTINCT FROM 'junk'").fetchall()
        shown = [(f"{title}: {_tracks(size)}", best) for _, title, size, best, place in groups if place <= ROWS]
        rows = _tile_rows(connection, shown)
    counts, parts = Counter(kind for kind, *_ in groups), [_tracks(total)]
    for kind, plural in (("category", "categories"), ("cluster", "clusters")):
        if count := counts[kind]:
            parts.append(f"{count:,} {kind if count == 1 else plural}" + (f" ({ROWS} shown)" if count > ROWS else ""))
    return Pictures(f"{run.root}: {', '.join(parts)}", rows)


def cluster_pictures(run: Run, cluster: int) -> Pictures:
    """Show a cluster's tracks, in even steps from the most typical to the least."""
    with run.connect() as connection:
        tracks_of_cluster(connection, cluster, whole=True)  # refuses a cluster that the run lacks
        sql = "SELECT track_id FROM clusters JOIN tracks USING (track_id) WHERE cluster = ? ORDER BY outlier_score, 1"
        members = [track for (track,) in connection.execute(sql, [cluster]).fetchall()]
        shown = members[:: -(-len(members) // CLUSTER_TRACKS)]
        rows = _tile_rows(connection, [(f"{len(shown)} of them, from the most typical to the least", shown)])
    return Pictures(f"Cluster {cluster}: {_tracks(len(members))}", rows)


def track_pictures(run: Run, track_id: str) -> Pictures:
    """Show a track's filmstrip."""
    with run.connect() as connection:
        sql = (
            "SELECT track_id, tracks.sequence, category FROM tracks JOIN categories USING (track_id) WHERE track_id = ?"
        )
        if not (cards := connection.sql(sql, params=[track_id]).to_arrow_table().to_pylist()):
            raise TrackmineError(f"{run.root} has no track {track_id!r}")
        [(_, strip)] = filmstrips(connection, Footage.of(run, connection), read_trajectories(connection, cards))
    caption = f"{cards[0]['sequence']}, frames {', '.join(map(str, strip.frames))}"
    return Pictures(f"Track {track_id}: {cards[0]['category'] or 'unknown'}", [(caption, {track_id: strip.jpeg})])


def frame_picture(run: Run, sequence: str, frame: int, category: str | None) -> Image.Image:
    """Draw a frame at its full size with the boxes of one category, or of all tracks but the junk."""
    with run.connect() as connection:
        [(_, found)] = Footage.of(run, connection).frames(sequence, [frame])
        boxes = boxes_on_frame(connection, sequence, frame)
        tracks = connection.execute(
            """
            SELECT track_id, category FROM categories WHERE list_contains($tracks::VARCHAR[], track_id)
                AND verdict IS DISTINCT FROM 'junk' AND ($category IS NULL OR category = $category)
            ORDER BY category NULLS FIRST, track_id
            """,
            {"tracks": list(boxes), "category": category},
        ).fetchall()
    picture = Image.fromarray(found.read(found.shown_size))
    for track, own in tracks:
        draw_track(picture, scale_boxes(boxes[track], found.size, found.shown_size), track, own)
    return picture


def _tile_rows(
    connection: duckdb.DuckDBPyConnection, rows: list[tuple[str, list[str]]]
) -> list[tuple[str, dict[str, bytes]]]:
    drawn = dict(tiles(connection, [track for _, tracks in rows for track in tracks]))
    return [(caption, {track: drawn[track] for track in tracks if track in drawn}) for caption, tracks in rows]


def _tracks(count: int) -> str:
    return f"{count:,} track{'' if count == 1 else 's'}"
