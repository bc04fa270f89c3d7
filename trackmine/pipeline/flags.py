"""Beam's flags, read strictly."""

import argparse

from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

from trackmine.errors import TrackmineError


def runner_flag(flags: list[str]) -> str:
    """It is read first, since a runner's own flags are known only once the runner is imported."""
    parser = _Parser(allow_abbrev=False, add_help=False)
    parser.add_argument("--runner", default="")
    return parser.parse_known_args(flags)[0].runner


def parse_flags(flags: list[str]) -> argparse.Namespace:
    """Beam would warn of a misspelt option and carry on without it."""
    parser = _Parser(allow_abbrev=False, add_help=False, conflict_handler="resolve")
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(parser)
    parsed, unknown = parser.parse_known_args(flags)
    if unknown:
        raise TrackmineError(f"{unknown[0]} is not an option of trackmine or of Beam; see `trackmine mine --help`")
    return parsed


class _Parser(_BeamArgumentParser):
    def error(self, message: str) -> None:
        raise TrackmineError(message)
