"""The generated reference pages leave nothing out."""

import pkgutil
import re
from importlib import import_module

import pytest

from scripts.write_reference import write_reference
from trackmine.cli.main import COMMANDS
from trackmine.schemas import settings
from trackmine.schemas.settings.base import Settings
from trackmine.schemas.tables import TABLES


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Each page's sections, by their headings."""
    write_reference(folder := tmp_path_factory.mktemp("reference"))
    sections = {file.stem: file.read_text().split("\n## ")[1:] for file in folder.iterdir()}
    return {page: dict(section.split("\n", 1) for section in own) for page, own in sections.items()}


def test_every_command_has_a_section_whose_links_lead_to_its_settings(pages):
    assert {heading.split()[0] for heading in pages["commands"]} == set(COMMANDS)
    assert "--out RUN`" in pages["commands"]["mine"] and "evaluate tracks" in pages["commands"]
    assert "--out FILE.parquet" in pages["commands"]["detect"]  # an option with no help of its own
    linked = set(re.findall(r"settings\.md#([\w-]+)", "".join(pages["commands"].values())))
    assert linked == {heading.lower().replace(" ", "-") for heading in pages["settings"]}


def test_every_setting_is_named_and_explained(pages):
    modules = [import_module(f"{settings.__name__}.{each.name}") for each in pkgutil.iter_modules(settings.__path__)]
    kinds = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    names = {name.replace("_", "-") for kind in kinds if issubclass(kind, Settings) for name in kind.model_fields}
    explained = re.findall(r"^- `--([\w-]+)[^`]*`(?: \(.+\))?: \S", "".join(pages["settings"].values()), re.MULTILINE)
    assert len(names) > 50 and names == set(explained)


def test_every_column_is_named_and_explained(pages):
    explained = re.compile(r"^- `(\w+)` \(.+\): \S", re.MULTILINE)
    shared = explained.findall(pages["tables"]["Shared columns"])
    assert len(shared) == len(set(shared))
    for table, schema in TABLES.items():
        section = pages["tables"][table]
        borrowed = re.findall(r"`(\w+)`", "".join(re.findall(r"^- \[Shared\].*", section, re.MULTILINE)))
        assert set(borrowed) <= set(shared) and sorted(borrowed + explained.findall(section)) == sorted(schema.names)
