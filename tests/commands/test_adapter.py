"""A command's flags come from the parameters of its functions."""

from pathlib import Path
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

import cot_analyzer
from cot_analyzer import ServerOptions, Table, UserError
from cot_analyzer.commands.adapter import as_command
from cot_analyzer.commands.options import Features, Labels, Out, Rollouts
from cot_analyzer.flags import Flag
from cot_analyzer.runs.options import with_run_options


def called_with(function, *words):
    app, seen = typer.Typer(), {}

    def main(out: Out = None, **arguments):
        seen.update(arguments, out=out)

    app.command()(as_command(function, main))
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    return seen if result.exit_code == 0 else result.exit_code


def reads(rollouts: Rollouts, *, cut_at: Annotated[tuple, Flag("", takes=list[int], min=1)] = (9,), hidden=0): ...


def trains(features: Features, labels: Labels = None): ...


@with_run_options
def samples(**options): ...


def test_flags_become_arguments_and_the_others_keep_their_defaults():
    assert called_with(reads, "a", "b") == {"rollouts": ["a", "b"], "cut_at": (9,), "out": None}
    given = called_with(reads, "a", "--cut-at", "1", "--cut-at", "2", "--out", "x.csv")
    assert given == {"rollouts": ["a"], "cut_at": [1, 2], "out": Path("x.csv")}


@pytest.mark.parametrize("words", [["a", "--hidden", "1"], ["a", "--cut-at", "0"], []])
def test_a_wrong_command_line_exits_with_2(words):
    assert called_with(reads, *words) == 2


def test_the_table_flags_wrap_the_table():
    table = called_with(reads, "a", "--column", "text=reply", "--set", "model_id=m", "--format", "chat")["rollouts"]
    assert vars(table) == vars(Table(["a"], columns={"text": "reply"}, values={"model_id": "m"}, format="chat"))
    with pytest.raises(UserError, match="--column text is not a pair"):
        called_with(reads, "a", "--column", "text")


def test_they_apply_to_the_labels_or_else_to_the_pool():
    both = called_with(trains, "f", "--labels", "l", "--skip-bad-rows")
    assert (both["features"], both["labels"].source, both["labels"].skip_bad_rows) == (["f"], ["l"], True)
    alone = called_with(trains, "f", "--skip-bad-rows")
    assert (alone["features"].source, alone["labels"]) == (["f"], None)


def test_the_options_of_a_run_and_of_its_servers():
    usual = called_with(samples)
    assert (usual["sandbox"], usual["servers"], usual["seed"]) == (True, ServerOptions(), 0)
    given = called_with(samples, "--no-sandbox", "--url", "u", "--url", "v", "--retries", "0")
    assert (given["sandbox"], given["servers"]) == (False, ServerOptions(("u", "v"), retries=0))


def test_a_misspelled_option_of_a_run_is_refused(tmp_path):
    with pytest.raises(TypeError, match="until_certain"):
        cot_analyzer.rollout("problems.csv", tmp_path, until_certain=9)
