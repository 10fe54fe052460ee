"""Input beyond the limits is refused by name, at the real limits and under a cap on memory and CPU time."""

import gzip
import json
import resource
import sys
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli_process, record, write_jsonl

from cot_analyzer import UserError
from cot_analyzer.io.rollouts import read_rollouts

pytestmark = pytest.mark.slow

MEGABYTE = 10**6


def gzipped(path, head, filler, megabytes):
    """Gzip members may follow one another, so one block is compressed once."""
    path.write_bytes(gzip.compress(head) + gzip.compress(filler * (MEGABYTE // len(filler))) * megabytes)


def endless_rows(path):
    gzipped(path, b"", json.dumps(record()).encode() + b"\n", 20_000)


def one_endless_line(path):
    gzipped(path, b'{"text": "', b"a", 900)


def one_endless_item(path):
    gzipped(path, b'[\n{"text": "', b"a", 900)


def one_endless_cell(path):
    gzipped(path, b'model_id,problem,text\nm,q,"', b"a" * 999 + b"\n", 900)


def one_endless_text(path):
    write_jsonl(path, [record(text="a" * 9 * MEGABYTE)])


def constant_parquet(path):
    rows = pa.table({name: pa.repeat(pa.scalar(1, pa.int8()), 1_000_000) for name in record()})
    with pq.ParquetWriter(path, rows.schema) as writer:
        for _ in range(50):
            writer.write_table(rows)


def overstated_archive(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", "{}")
        archive.getinfo("header.json").file_size = 3 * 10**9


def deep_json(path):
    path.write_text('{"text": ' + "[" * MEGABYTE)


def deep_cell(path):
    path.write_text("model_id,problem,text,tokens\nm,q,t," + "[" * MEGABYTE)


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("r.jsonl.gz", endless_rows, "decompressed size is over the limit"),
        ("r.parquet", constant_parquet, "decompressed size is over the limit"),
        ("r.eval", overstated_archive, "decompressed size is over the limit"),
        ("r.jsonl.gz", one_endless_line, "line 1: the size of one record is over the limit of 512,000,000 bytes"),
        ("r.json.gz", one_endless_item, "line 2: the size of one record is over the limit"),
        ("r.csv.gz", one_endless_cell, "line 2: the size of one cell is over the limit"),
        ("r.jsonl", one_endless_text, "the length of `text` is over the limit of 8,000,000 characters"),
        ("r.jsonl", deep_json, "nested too deeply"),
        ("r.csv", deep_cell, "`tokens` is nested too deeply"),
    ],
)
def test_refused_within_the_caps(tmp_path, name, make, message):
    make(tmp_path / name)
    done = cli_process("parse", name, "--out", "out.csv", cwd=tmp_path, preexec_fn=capped)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_limits_can_be_moved(monkeypatch):
    frame = pl.DataFrame([record(logprobs=[-1.0] * 30)])
    monkeypatch.setenv("COT_ANALYZER_LIMIT_SCALE", "1e-5")
    with pytest.raises(UserError, match="the length of the trace is over the limit of 20 tokens"):
        read_rollouts(frame)
    monkeypatch.setenv("COT_ANALYZER_LIMIT_SCALE", "1e-4")
    assert read_rollouts(frame)[0].n_tokens == 30


def test_one_very_wide_position_does_not_widen_all(tmp_path):
    path = write_jsonl(tmp_path / "r.jsonl", [record(top_logprobs=[[-1] * 50_000] + [[]] * 50_000)])
    with pytest.raises(UserError, match="too many"):
        read_rollouts(path)
