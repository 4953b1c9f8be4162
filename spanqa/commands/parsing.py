"""Flags from the dataclasses in spanqa.args."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any, TypeVar

import tyro
from tyro import _errors as tyro_errors  # Unstable, so pyproject.toml pins tyro's version.

from spanqa.args import ModelFileArgs
from spanqa.errors import UserError

Args = TypeVar("Args")

REQUIRED = tyro.MISSING


def parse(
    kind: type[Args],
    command: str,
    argv: list[str],
    default: Any = tyro.MISSING_NONPROP,
    description: str | None = None,
) -> Args:
    with tyro_errors.on_parse_error(partial(_raise_usage_error, _iterate_flags(kind, default))):
        args = tyro.cli(
            kind,
            args=argv,
            default=default,
            description=description,
            **_get_parser_options(command),
        )
    if isinstance(args, ModelFileArgs) and args.model_file:  # Before any run is opened.
        from spanqa.models import register_model_files

        register_model_files(args.model_file)
    return args


def parse_known(kind: type[Args], command: str, argv: list[str]) -> tuple[Args, list[str]]:
    """Also return the arguments that are not for `kind`."""
    with tyro_errors.on_parse_error(partial(_raise_usage_error, _iterate_flags(kind))):
        return tyro.cli(kind, args=argv, return_unknown_args=True, **_get_parser_options(command))


def _get_parser_options(command: str) -> dict[str, Any]:
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
    return {"prog": f"spanqa {command}", "use_underscores": True, "config": config}


def _iterate_flags(kind: Any, default: Any = None) -> Iterator[str]:
    for field in fields(kind):
        value = getattr(default, field.name, None)
        yield from _iterate_flags(value) if is_dataclass(value) else [f"--{field.name}"]


def _raise_usage_error(flags: Iterator[str], event: tyro_errors.ParseErrorEvent) -> None:
    """In one line, where tyro would draw a box."""
    match event:
        case (
            tyro_errors.UnrecognizedArgs(tokens=[_, *_] as tokens)
            | tyro_errors.MissingArgs(unrecognized_tokens=[_, *_] as tokens)
        ):
            cause = f"Unrecognized options: {' '.join(tokens)}."
            if similar := get_close_matches(tokens[0], list(flags), cutoff=0.75):
                cause += f" Did you mean {' or '.join(similar)}?"
        case tyro_errors.MissingArgs(missing_arguments=missing):
            cause = f"Required: {', '.join(item.arg.display_name() for item in missing)}."
        case tyro_errors.InvalidChoice(argument=argument, value=value, choices=choices):
            cause = f"{argument.display_name()} takes {', '.join(choices)}, not {value!r}."
        case tyro_errors.BadValue(argument=argument):
            cause = f"{argument.display_name()} needs a value."
        case tyro_errors.InstantiationFailure(argument=argument, message=message):
            cause = f"{argument.display_name()}: {message}" if argument else message
        case _:
            return
    raise UserError(f"{' '.join(cause.split())} See {event.prog} --help.")
