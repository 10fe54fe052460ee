"""Turns a command's module into a Typer command, from the `Flag` annotations of its parameters."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args, get_origin

import typer

from cot_analyzer.flags import Flag, FlagsOf
from cot_analyzer.io.tables.table import Table


def as_command(function: Callable[..., object], main: Callable[..., None]) -> Callable[..., None]:
    """A command that calls `main` with its own parameters, and with those of `function` as further keywords.

    A parameter of `main` replaces the function's of the same name.
    """
    own = _flagged(main)
    parameters = own | {name: each for name, each in _flagged(function).items() if name not in own}
    tables = [name for name, each in parameters.items() if getattr(_flag_of(each), "is_table", False)]
    table_options = _flagged(Table) if tables else {}
    if tables != ["rollouts"]:
        table_options.pop("format", None)  # Only rollouts have several sources.

    def command(**given: Any) -> None:
        arguments = {name: each.default for name, each in parameters.items()} | _arguments(parameters, given)
        reading = _arguments(table_options, given)
        named = [name for name in tables if arguments[name]]
        if named and any(reading.values()):
            # Of features and their labels, or cases and theirs, the options apply to the labels.
            arguments[named[-1]] = Table(arguments[named[-1]], **reading)
        main(**arguments)

    flags = _typer_parameters([*parameters.values(), *table_options.values()])
    command.__signature__ = Signature(list(flags))  # type: ignore[attr-defined]
    command.__doc__ = main.__doc__
    return command


def _flagged(function: Callable[..., object]) -> dict[str, Parameter]:
    parameters = signature(function).parameters
    return {name: each for name, each in parameters.items() if get_origin(each.annotation) is Annotated}


def _flag_of(parameter: Parameter) -> Flag | FlagsOf:
    flag: Flag | FlagsOf = get_args(parameter.annotation)[1]
    return flag


def _arguments(parameters: Mapping[str, Parameter], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that Typer's values stand for. One that has no value is left to its default."""
    arguments = {}
    for name, parameter in parameters.items():
        flag = _flag_of(parameter)
        if isinstance(flag, FlagsOf):
            arguments[name] = flag.options(**_arguments(_flagged(flag.options), given))
        elif parameter.default is True:
            arguments[name] = not given[name]
        elif given[name] is not None:
            arguments[name] = flag.convert(given[name]) if flag.convert else given[name]
    return arguments


def _typer_parameters(parameters: Iterable[Parameter]) -> Iterator[Parameter]:
    for parameter in parameters:
        flag = _flag_of(parameter)
        if isinstance(flag, FlagsOf):
            yield from _typer_parameters(_flagged(flag.options).values())
        else:
            yield _typer_parameter(parameter, flag)


def _typer_parameter(parameter: Parameter, flag: Flag) -> Parameter:
    takes = flag.takes or get_args(parameter.annotation)[0]
    spelled, default = parameter.name.replace("_", "-"), parameter.default
    if default is True:
        spelled, default = f"no-{spelled}", False
    elif get_origin(takes) is list and default is not Parameter.empty:
        default = None

    if flag.positional:
        info = typer.Argument(help=flag.help, metavar=flag.metavar)
    else:
        names = flag.names or (f"--{spelled}",)
        info = typer.Option(
            *names, help=flag.help, metavar=flag.metavar, min=flag.min, max=flag.max, rich_help_panel=flag.panel
        )
    return Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[takes, info])
