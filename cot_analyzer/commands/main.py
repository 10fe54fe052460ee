"""The `cot-analyzer` command."""

import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from cot_analyzer.cli import analysis, bundling, comparing, learning, reporting, rescoring, sampling
from cot_analyzer.errors import UserError
from cot_analyzer.terminal import printable
from cot_analyzer.version import __version__

USER_ERROR = 2

app = typer.Typer(
    help="Tell robust from spurious maths reasoning, from a language model's rollouts alone.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, list[Any]] = {
    "From problems": [sampling.check, sampling.perturb, sampling.rollout],
    "From rollouts": [
        analysis.score,
        comparing.compare,
        reporting.report,
        analysis.parse,
        analysis.vote,
        analysis.witnesses,
        analysis.features,
        rescoring.rescore,
    ],
    "Your own classifier": [analysis.split, analysis.label, learning.train, learning.evaluate, learning.calibrate],
    "For the challenge": [bundling.bundle],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cot-analyzer {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    """Prints notes to standard error, which it looks up for each line, since a progress bar swaps it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(printable(prefix + record.getMessage()), file=sys.stderr)


@contextmanager
def _printing_notes() -> Iterator[None]:
    log, handler = logging.getLogger("cot_analyzer"), _Notes()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command, by default that of `sys.argv`, and exits with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        with _printing_notes():
            app(arguments, prog_name="cot-analyzer")
    except UserError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(USER_ERROR)
