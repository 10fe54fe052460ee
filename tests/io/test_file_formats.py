"""Workbooks, Arrow, compression and pipes, and valid files that look unusual."""

import bz2
import json
import lzma
import os
import threading

import openpyxl
import polars as pl
import pytest
from support import cli_process, record

from cot_analyzer import UserError
from cot_analyzer.io.problems import read_problems
from cot_analyzer.io.rollouts import read_rollouts

ROWS = [record(problem_id="007", problem="Ré?", gold="12"), record(problem_id="8", problem="q", gold="0.5")]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def cells(source):
    return [(r.key.problem_id, r.problem, r.text, r.gold) for r in read_rollouts(source)]


EXPECTED = [("007", "Ré?", "ANSWER: 7", "12"), ("8", "q", "ANSWER: 7", "0.5")]


def test_a_workbook_with_a_title_numbers_and_several_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the run"])
    for name, row in (("first", ["m", "007", "ANSWER: 7", "Ré?", 12]), ("second", ["m", 8, "ANSWER: 7", "q", 0.5])):
        sheet = book.create_sheet(name)
        for each in (["Results"], [], ["Model ID", "problem_id", "text", "problem", "gold"], row):
            sheet.append(each)
    book.save(tmp_path / "r.xlsx")
    assert cells(tmp_path / "r.xlsx") == cells(tmp_path) == EXPECTED
    book["second"].append([None, 9, "t"])
    book.save(tmp_path / "r.xlsx")
    with pytest.raises(UserError, match="sheet second, row 5: `model_id` is empty"):
        cells(tmp_path / "r.xlsx")


def test_a_saved_hugging_face_data_set(tmp_path):
    """As `save_to_disk` lays it out, with what `map` leaves behind."""
    (tmp_path / "train").mkdir()
    for name in ("data-00000-of-00001.arrow", "cache-1a2b.arrow"):
        pl.DataFrame(ROWS).write_ipc_stream(tmp_path / "train" / name)
    for name in ("dataset_dict.json", "train/dataset_info.json", "train/state.json"):
        (tmp_path / name).write_text('{"splits": ["train"]}')
    assert cells(tmp_path) == EXPECTED
    assert [problem.text for problem in read_problems(tmp_path)] == ["Ré?", "q"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.jsonl.xz", lzma.compress(LINES)),
        ("r.jsonl.bz2", bz2.compress(LINES)),
        ("unpacked.jsonl.gz", LINES),
        ("r.jsonl", LINES.decode().encode("utf-16-le")),
        ("r.json", "\n".join(json.dumps(row, indent=1).replace("{\n", '{"tags": [\n],') for row in ROWS).encode()),
        ("r.feather", pl.DataFrame(ROWS).write_ipc(None).getvalue()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_same_rows_in_any_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert cells(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("name", ["r.xlsx", "r.arrow", "r.jsonl.xz"])
def test_a_file_that_is_not_whole(tmp_path, name):
    whole = {"r.xlsx": b"PK\x03\x04" * 20, "r.arrow": pl.DataFrame(ROWS).write_ipc_stream(None).getvalue()}
    (tmp_path / name).write_bytes(whole.get(name, lzma.compress(LINES))[:-30])
    with pytest.raises(UserError, match=name):
        cells(tmp_path / name)


def test_a_question_that_holds_a_markdown_table(tmp_path):
    question = "Sum the column.\n| id | group | count | answer |\n|---|---|---|---|\n| 1 | a | 2 | 3 |"
    pl.DataFrame({"problem": [question], "gold": "3"}).write_csv(tmp_path / "p.csv")
    assert [(problem.text, problem.gold) for problem in read_problems(tmp_path / "p.csv")] == [(question, "3")]


def test_an_ending_in_capitals(tmp_path):
    (tmp_path / "problems.TOML").write_text('[[problems]]\nproblem = "What is 1 + 1?"')
    assert read_problems(tmp_path / "problems.TOML")[0].text == "What is 1 + 1?"


def test_pipes(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[lzma.compress(LINES)]).start()
    assert cells(tmp_path / "pipe") == EXPECTED
    (tmp_path / "out.csv").write_text("old")
    done = cli_process("parse", "-", "--out", tmp_path / "out.csv", input=pl.DataFrame(ROWS).write_csv())
    assert pl.read_csv(tmp_path / "out.csv", infer_schema=False)["problem_id"].to_list() == ["007", "8"], done.stderr
