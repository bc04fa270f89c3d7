"""Writes docs/reference from the code: the commands from their parsers, the settings, and the tables' columns.

python scripts/write_reference.py [FOLDER]
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from trackmine.cli.main import COMMANDS, build_parser
from trackmine.cli.options import default_in_words
from trackmine.schemas.columns import Column
from trackmine.schemas.settings.base import Settings
from trackmine.schemas.tables import DESCRIBED_TABLES, DESCRIBED_VIEWS

NOTICE = "<!-- scripts/write_reference.py writes this page from the code. -->"

Commands = dict[str, argparse.ArgumentParser]
Thing = TypeVar("Thing")


def write_reference(folder: Path) -> None:
    commands = dict(_leaves(build_parser(COMMANDS)))
    pages = {"commands": _commands_page(commands), "settings": _settings_page(commands), "tables": _tables_page()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, blocks in pages.items():
        (folder / f"{name}.md").write_text("\n\n".join([NOTICE, *blocks]) + "\n", encoding="utf-8")


def _commands_page(commands: Commands) -> Iterator[str]:
    shared = _repeated(_argument(action) for parser in commands.values() for action in _arguments(parser))
    epilogs = _repeated(parser.epilog for parser in commands.values() if parser.epilog)
    yield "# Commands"
    yield "`trackmine COMMAND --help` shows a command's usual options, and `--help-all` shows every one."
    yield "Several commands share these arguments:"
    yield "\n".join(sorted(shared, reverse=True))
    for epilog in epilogs:
        yield f"For {_names(name for name, parser in commands.items() if parser.epilog == epilog)}: {epilog}"
    for name, parser in commands.items():
        yield f"## {name}"
        yield f"`{_usage(parser, shared)}`: {parser.description}."
        own = [action for action in _arguments(parser) if _argument(action) not in shared]
        choices = [group._group_actions for group in parser._mutually_exclusive_groups]
        if free := [action for action in own if not any(action in choice for choice in choices)]:
            yield "\n".join(map(_argument, free))
        for choice in choices:
            yield "At most one of:"
            yield "\n".join(_argument(action) for action in choice if action in own)
        if groups := _groups(parser):
            links = ", ".join(f"[{_title(group).lower()}](settings.md#{_anchor(_title(group))})" for group in groups)
            yield f"Settings: {links}."
        if parser.epilog and parser.epilog not in epilogs:
            yield parser.epilog


def _settings_page(commands: Commands) -> Iterator[str]:
    yield "# Settings"
    yield (
        "Each setting is a flag, a key of the TOML file that `--settings` names, and a keyword in Python. "
        "So `--stall-seconds 60` is also `stall_seconds = 60`. A flag overrides the file. "
        "A setting that is on or off has two flags, `--NAME` and `--no-NAME`. Defaults are in parentheses."
    )
    for group in dict.fromkeys(group for parser in commands.values() for group in _groups(parser)):
        users = {name: parser for name, parser in commands.items() if group in _groups(parser)}
        flags = {action.dest: _spelling(action) for action in next(iter(users.values()))._actions}
        fields = {name: group.model_fields[name] for name in _own_fields(group)}
        yield f"## {_title(group)}"
        yield f"For {_names(users)}."
        yield "\n".join(_item(f"`{flags[n]}`", default_in_words(f), f.description) for n, f in fields.items())


def _tables_page() -> Iterator[str]:
    tables = DESCRIBED_TABLES | DESCRIBED_VIEWS
    shared = _shared_columns([column for table in tables.values() for column in table.columns])
    yield "# Tables and views"
    yield "[Tables](../tables.md) explains how to read a run. A view exists only in `trackmine query` and `Run.query`."
    yield "## Shared columns"
    yield "\n".join(map(_column, shared))
    for name, table in tables.items():
        yield f"## {name}"
        yield ("A view. " if name in DESCRIBED_VIEWS else "") + table.description
        lines = [_column(column) for column in table.columns if column not in shared]
        if common := [column.name for column in table.columns if column in shared]:
            lines.insert(0, f"- [Shared](#shared-columns): {_names(common)}")
        yield "\n".join(lines)


def _shared_columns(columns: list[Column]) -> list[Column]:
    """List the columns that several tables have. Of those with one name, only the commonest is shared."""
    repeated = _repeated(columns)
    names = dict.fromkeys(column.name for column in repeated)
    return [max((column for column in repeated if column.name == name), key=columns.count) for name in names]


def _repeated(things: Iterable[Thing]) -> list[Thing]:
    return [thing for thing, count in Counter(things).items() if count > 1]


def _arguments(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    """List a command's arguments that have help and are not settings."""
    others = {"help", "help_all", "settings", *(field for kind in _kinds(parser) for field in kind.model_fields)}
    return [action for action in parser._actions if action.dest not in others and action.help]


def _usage(parser: argparse.ArgumentParser, shared: list[str]) -> str:
    """Spell a command with what it needs, and with the options that its own list leaves out."""
    positional = [action for action in parser._actions if not action.option_strings]
    options = [a for a in parser._actions if a.option_strings and (a.required or not a.help or _argument(a) in shared)]
    words = (_spelling(action) if action.required else f"[{_spelling(action)}]" for action in positional + options)
    return " ".join([parser.prog, *words])


def _leaves(parser: argparse.ArgumentParser) -> Iterator[tuple[str, argparse.ArgumentParser]]:
    """List the parsers that have no commands of their own, by their words, such as `evaluate tracks`."""
    below = [action.choices for action in parser._actions if isinstance(action.choices, dict)]
    if not below:
        yield parser.prog.removeprefix("trackmine "), parser
    for choices in below:
        for child in choices.values():
            yield from _leaves(child)


def _kinds(parser: argparse.ArgumentParser) -> tuple[type[Settings], ...]:
    return parser.get_default("setting_kinds") or ()


def _groups(parser: argparse.ArgumentParser) -> list[type[Settings]]:
    """List the classes that declare a command's settings."""
    classes = (each for kind in _kinds(parser) for each in kind.__mro__ if issubclass(each, Settings))
    return [each for each in dict.fromkeys(classes) if _own_fields(each)]


def _own_fields(kind: type[Settings]) -> list[str]:
    return [name for name in kind.model_fields if name in vars(kind).get("__annotations__", {})]


def _title(kind: type[Settings]) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", " ", kind.__name__.removesuffix("Settings")).capitalize()


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def _spelling(action: argparse.Action) -> str:
    value = action.metavar or ("|".join(map(str, action.choices)) if action.choices else action.dest.upper())
    values = [] if action.nargs == 0 else value if isinstance(value, tuple) else [value]
    words = [*action.option_strings[:1], *values]
    return " ".join(words) + ("..." if action.nargs in ("+", "*") else "")


def _type(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind):
        return "struct of " + ", ".join(f"`{field.name}`" for field in kind)
    return f"list of {_type(kind.value_type)}" if pa.types.is_list(kind) else str(kind)


def _argument(action: argparse.Action) -> str:
    return _item(f"`{_spelling(action)}`", None, (action.help or "") % vars(action))


def _column(column: Column) -> str:
    return _item(f"`{column.name}`", _type(column.type), column.description)


def _item(name: str, note: str | None, meaning: str | None) -> str:
    return f"- {name}{f' ({note})' if note else ''}: {' '.join((meaning or '').split())}"


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    write_reference(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs/reference")
