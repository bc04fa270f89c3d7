"""Settings as flags, and as one TOML file."""

import argparse
import tomllib
from typing import Any, Literal, get_args, get_origin

from trackmine.errors import TrackmineError
from trackmine.schemas.settings.base import Settings


def add_settings(parser: argparse.ArgumentParser, *kinds: type[Settings]) -> None:
    """Give a command `--settings` and a flag for each field. Validation is left to the API."""
    group = parser.add_argument_group("settings")
    group.add_argument("--settings", metavar="FILE.toml", help="A file of settings, which flags override.")
    fields = {name: field for kind in kinds for name, field in kind.model_fields.items()}
    for name, field in fields.items():
        description = " ".join((field.description or "").split())
        if field.default not in (None, ()):
            description += f" Default: {field.default}."
        shape: dict[str, Any] = {"metavar": "X"}
        if field.annotation is bool:
            shape = {"action": argparse.BooleanOptionalAction}
        elif get_origin(field.annotation) is Literal:
            shape = {"choices": get_args(field.annotation)}
        elif get_origin(field.annotation) is tuple:
            shape["action"] = "append"
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, default=argparse.SUPPRESS, help=description.replace("%", "%%"), **shape)
    parser.set_defaults(setting_names=tuple(fields))


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that the user gave, and no defaults: a resumed run takes the others from its manifest."""
    from_file = {}
    if arguments.settings:
        from trackmine.files import Location

        try:
            from_file = tomllib.loads(Location.of(arguments.settings).read_bytes().decode("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise TrackmineError(f"{arguments.settings} cannot be read as UTF-8 TOML: {error}") from None
    from_flags = {name: getattr(arguments, name) for name in arguments.setting_names if name in arguments}
    return {name.replace("-", "_"): value for name, value in from_file.items()} | from_flags
