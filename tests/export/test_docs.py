import re
from pathlib import Path

import duckdb

import trackmine
from tests.runs import build_run

PAGE = (Path(__file__).parents[2] / "docs/tables.md").read_text(encoding="utf-8")


def example(heading, run):
    return re.search(rf"### {heading}\n\n```\w+\n(.*?)```", PAGE, re.DOTALL)[1].replace("runs/demo", str(run.root))


def test_the_duckdb_and_polars_examples_open_a_run(tmp_path, capsys):
    run = build_run(tmp_path)
    trackmine.name(run, "bollard", cluster=1)
    assert duckdb.sql(example("DuckDB", run)).fetchall() == [(None, 12, 128), ("car", 2, 70), ("person", 1, 40)]
    exec(example("Polars", run))
    assert re.search(r"bollard\W+48", capsys.readouterr().out)
