"""What programs may rely on: the snapshot, the released part of it, and the manual's page."""

import importlib
from importlib.metadata import version

import pytest
import regex
import typer
from public_api import facts
from support import DATA, ROOT
from typer.testing import CliRunner

import cot_analyzer

SNAPSHOT = (DATA / "api.txt").read_text().splitlines()
# Constants that tuned classifiers of format 1. No function or class may be listed here.
RETIRED = {"CALIBRATION_FOLDS", "MAX_SLOPE", "UNKNOWN_LLM_SHARE", "MIN_RIDGE", "MIN_WEIGHT", "START", "OFTEN_CUT_SHARE"}
RETIRED |= {"MIN_REASON_LOG_ODDS", "OLYMPIAD_PROBLEM_CHARS", "USUAL_SHARE_OF_CAP"}


def test_the_api_is_that_of_the_snapshot():
    assert facts() == SNAPSHOT


def test_nothing_that_was_released_is_gone():
    optional_now = {line.partition(" = ")[0] for line in SNAPSHOT if line.startswith("argument")}
    assert set((DATA / "v1/api.txt").read_text().splitlines()) - set(SNAPSHOT) - optional_now == set()


def test_the_manual_names_all_of_it():
    pages = "".join((ROOT / page).read_text() for page in ("docs/api.md", "docs/formats.md", "features/catalogue.md"))
    named = set(regex.findall(r"`([^`\n]+)`", pages))
    wanted = set()
    for kind, *words in map(str.split, SNAPSHOT):
        if kind != "argument":
            name = words[1] if kind in ("flag", "column") else words[0].rpartition(".")[2]
            is_bound = kind == "column" and name not in named
            wanted.add(name.removesuffix("_low").removesuffix("_high") if is_bound else name)
    assert wanted - named == set()


@pytest.mark.parametrize("line", (DATA / "v1/modules.txt").read_text().splitlines(), ids=lambda line: line.split()[0])
def test_a_released_module_imports_with_its_names(line):
    path, *names = line.split()
    module = importlib.import_module(path)
    assert [name for name in names if not hasattr(module, name) and name not in RETIRED] == []


def test_an_old_path_gives_the_module_itself():
    from cot_analyzer.engines import server
    from cot_analyzer.engines.servers import engine

    assert server is engine and engine.__name__ == engine.__spec__.name == "cot_analyzer.engines.servers.engine"
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("cot_analyzer.engines.never_there")


def test_another_programs_command_can_take_the_table_options():
    from cot_analyzer.cli.tables import with_table_options

    app, seen = typer.Typer(), []

    @app.command()
    @with_table_options
    def own(files: list[str]):
        seen.append((files.source, files.columns))

    CliRunner().invoke(app, ["a.csv", "--column", "text=reply"], catch_exceptions=False)
    assert seen == [(["a.csv"], {"text": "reply"})]


def test_the_version_is_the_installed_one():
    assert cot_analyzer.__version__ == version("cot-analyzer")
