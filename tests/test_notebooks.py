"""What a program or a notebook hands over, and gets back."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal
from support import DATA, ROOT, cli, record

import cot_analyzer as cot

PART = sorted((ROOT / "data/thinking").glob("*.parquet"))[0]
PROBLEM = "Tom has 3 apples. He buys 4 more. How many has he now?"


@pytest.mark.parametrize(
    "load",
    [
        lambda path: pl.read_parquet(path).to_dicts(),
        lambda path: pl.read_parquet(path).iter_rows(named=True),
        lambda path: pd.read_parquet(path).set_index(["problem_id", "sample"]),
        lambda path: pd.read_parquet(path).to_dict("records"),
        pl.scan_parquet,
        pq.read_table,
        pd.read_parquet,
    ],
)
def test_every_kind_of_table_reads_as_the_file_does(load):
    assert_frame_equal(cot.attempts(load(PART)), cot.attempts(PART))


@pytest.mark.parametrize("wrap", [list, pd.DataFrame])
def test_rows_may_differ_in_their_columns_and_types(wrap):
    rows = [record(problem_id=1, gold=np.int64(7)), record(problem_id="b", gold="1/2", sample=3), record()]
    parsed = cot.parse(wrap(rows)).select("problem_id", "sample", "correct")
    assert parsed.rows() == [("1", 0, True), ("b", 3, False), ("p", 0, None)]


def test_a_bad_row_is_named_and_can_be_mapped_or_skipped():
    rows = [{"Problem ID": "p", "reply": "ANSWER: 7"}, "stray"]
    table = {"columns": {"text": "reply"}, "values": {"model_id": "m"}}
    with pytest.raises(cot.UserError, match="the list, row 2: this is a str"):
        cot.parse(cot.Table(rows, **table))
    assert cot.parse(cot.Table(rows, **table, skip_bad_rows=True))["answer"].to_list() == ["7"]


@pytest.mark.parametrize("text", [PROBLEM, PROBLEM * 30, "小明有3个苹果，又买了4个。现在有几个？", "What is 1/2 * 4?"])
def test_perturb_takes_the_text_of_a_problem(text):
    assert_frame_equal(cot.perturb(text), cot.perturb([{"problem": text}]))


@pytest.mark.parametrize("path", ["problems", "my problems.CSV", "some folder/*"])
def test_a_missing_file_is_not_taken_for_a_problem(path):
    with pytest.raises(cot.UserError, match="no such file"):
        cot.perturb(path)
    assert "no such file" in cli("perturb", "my folder").stderr


def test_a_figure_displays_without_pyplot():
    assert cot.compare(DATA / "v1/run").figure()._repr_png_().startswith(b"\x89PNG")


def test_dir_lists_the_api_and_help_names_the_columns():
    assert dir(cot) == sorted(cot.__all__)
    facts = (line.split() for line in (DATA / "api.txt").read_text().splitlines())
    columns = [(function, name) for kind, *rest in facts if kind == "column" for function, name in [rest]]
    unnamed = [
        (function, name)
        for function, name in columns
        if "." not in function
        if f"`{name.removesuffix('_low').removesuffix('_high')}" not in inspect.getdoc(getattr(cot, function))
    ]
    assert unnamed == []
