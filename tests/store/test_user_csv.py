import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackmine import TrackmineError
from trackmine.files import Location
from trackmine.store.user_csv import as_cell, read_user_csv


def read(folder, content):
    (folder / "sheet.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_user_csv(Location.of(folder / "sheet.csv"), ["track_id", "name"])


@pytest.mark.parametrize(
    "text",
    [
        'track_id,name\n007,"Müll, grau"\nb,\n',
        "\ufeffTrack ID;Name\r\n007;Müll, grau\r\n;\r\nb;\r\n",
        "My names\n\nname\tTRACK-ID\nMüll, grau\t007\n\tb",
        'sep=,\r"track_id", "name",,\r 007 , "Müll, grau",,\rtrack_id,name,,\rb\r',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [{"track_id": "007", "name": "Müll, grau"}, {"track_id": "b", "name": ""}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\na,bin\n", "header row with the columns track_id, name; it starts with 'id,label'"),
        ("track_id,name\na,bin, grey\n", "line 2: 3 cells under 2 columns"),
        ('track_id,name\na,"bin\nb,post\n', "quotation marks"),
        ("track_id,name,Name\n", "two columns called 'name'"),
        ("track_id,name\na,Müll\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(TrackmineError, match=message):
        read(tmp_path, content)


@given(st.text("'=+-@\",;aü1", min_size=1))
def test_guarded_text_is_no_formula_and_reads_back_the_same(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("csv") / "sheet.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["name"], [as_cell(text)]])
    assert as_cell(text)[0] not in "=+-@"
    assert read_user_csv(Location.of(path), ["name"]) == [{"name": text}]
