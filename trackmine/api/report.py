"""`trackmine.report`."""

from typing import Any

from markupsafe import escape

from trackmine.files import Location, PathOrUrl
from trackmine.store.run import Run, open_run


def report(run: PathOrUrl | Run, **settings: Any) -> Location:
    """Write the run's gallery, and give the page to open."""
    opened = open_run(run)
    counts = opened.query("SELECT coalesce(category, 'unknown') AS kind, count(*) AS n FROM categories GROUP BY ALL")
    items = "".join(f"<li>{escape(row['kind'])}: {row['n']}" for row in counts.to_pylist())
    page = opened.root / "report" / "index.html"
    page.write_bytes(f"<!doctype html><meta charset=utf-8><ul>{items}</ul>".encode(), opened.staging)
    return page
