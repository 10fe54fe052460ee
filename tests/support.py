"""Builders and paths that many tests share."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from cot_analyzer.commands.main import main
from cot_analyzer.records import CaseKey, Rollout
from cot_analyzer.traces.trace import Trace

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"
SMALL_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = CaseKey("m", "default", "p")
COMMAND = str(Path(sys.executable).with_name("cot-analyzer"))

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public corpora are not in ../shared")
needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def rollout(text="", **fields):
    return Rollout(**{"key": KEY, "text": text, "problem": "What is 3 + 4?"} | fields)


def trace(text, **fields):
    return Trace(rollout(text, **fields))


def top(*rows):
    """Top logprobs from probabilities, a row per position."""
    width = max(map(len, rows))
    with np.errstate(divide="ignore"):
        return np.log([[*row, *[0] * (width - len(row))] for row in rows])


def record(**cells):
    return {"model_id": "m", "problem_id": "p", "text": "ANSWER: 7"} | cells


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def cli(*arguments, cwd="."):
    """Runs the command line in this process. The result is that of `cli_process`."""
    words, status = list(map(str, arguments)), 0
    with chdir(cwd), redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        try:
            main(words)
        except SystemExit as end:
            status = end.code
    return subprocess.CompletedProcess(words, status, out.getvalue(), errors.getvalue())


def cli_process(*arguments, **options):
    """Runs the installed command, for tests of its standard input, its limits or its environment."""
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
