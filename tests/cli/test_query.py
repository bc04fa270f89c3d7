import json

import polars as pl
import pytest

from tests.runs import build_run
from trackmine.cli.main import main


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return str(build_run(tmp_path_factory.mktemp("odd [folder] it's")).root)


def test_a_pipe_gets_every_row_as_csv(run, capsys):
    assert main(["query", run, "SELECT -range AS n, '=1+1' AS text FROM range(20000)"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("n,text", "-19999,'=1+1", 20001)


def test_json_is_valid_and_gives_a_picture_by_its_size(run, capsys):
    sql = "SELECT score, crop, octet_length(crop) AS size, 'nan'::DOUBLE AS odd FROM tracks WHERE track_id = 'a0'"
    main(["query", run, sql, "--format", "json"])
    [row] = json.loads(capsys.readouterr().out)
    assert (row["score"], row["crop"], row["odd"]) == (0.9, f"<{row['size']} bytes>", None)


def test_a_table_shows_markup_and_control_characters_as_text(run, capsys):
    main(["query", run, "SELECT '[red]x' || chr(27) AS text FROM range(500)", "--format", "table"])
    out = capsys.readouterr().out
    assert out.count("[red]x\\x1b") == 100
    assert "first 100 rows" in out


def test_parquet_keeps_the_pictures_and_is_never_written_over(run, tmp_path):
    words = ["query", run, "FROM tracks", "--out", str(tmp_path / "tracks.parquet")]
    assert main(words) == 0
    assert pl.read_parquet(words[-1])["crop"][0].startswith(b"\xff\xd8")
    assert main(words) == 1


@pytest.mark.parametrize(
    "sql",
    [
        "COPY tracks TO '{}'",
        "SELECT 1; COPY tracks TO '{}'",
        "EXPLAIN ANALYZE COPY tracks TO '{}'",
        "ATTACH '{}'",
        "SELECT nothing FROM tracks",
        "SELECT CASE WHEN range > 500000 THEN error('late') END FROM range(600000)",
        "",
    ],
)
def test_sql_that_writes_or_fails_gives_one_message_and_no_file(run, tmp_path, capsys, sql):
    assert main(["query", run, sql.format(tmp_path / "made"), "--out", str(tmp_path / "answer.parquet")]) == 1
    assert capsys.readouterr().err.startswith("trackmine: ")
    assert not list(tmp_path.iterdir())
