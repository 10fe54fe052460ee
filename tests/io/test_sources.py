"""Other tools' logs, vLLM's objects and tables with their own columns.

The Inspect logs were written by inspect_ai 0.3.298 with its mock model; the JSON one has lost its events.
"""

import json
import zipfile
from types import SimpleNamespace

import polars as pl
import pytest
from support import DATA, SHARED, cli, needs_shared, read_jsonl, record, write_jsonl

import cot_analyzer
from cot_analyzer import Table, UserError
from cot_analyzer.io.problems import read_problems
from cot_analyzer.io.rollouts import read_cases, read_rollouts
from cot_analyzer.traces.trace import Trace
from cot_analyzer.training.case_tables import read_labels


@pytest.mark.parametrize("name", ["sums.eval", "sums.json"])
def test_an_inspect_log(name):
    cases = read_cases(DATA / "inspect" / name, None)
    assert {key[:2] for key in cases} == {("mockllm/model", "low")}
    found = {(r.key.problem_id, r.perturbation, r.sample): r for case in cases.values() for r in case}
    variants = [("apples", "original"), ("apples", "typos"), ("007", "original")]
    assert set(found) == {(*variant, epoch) for variant in variants for epoch in (0, 1)}
    plain, typos, tools = (found[*variant, 0] for variant in variants)
    assert (plain.text, plain.gold, plain.tokens) == ("ANSWER: 8", "8", ("ANSWER", ":", " 8"))
    assert plain.reasoning.endswith("3 + 5 = 8.") and plain.top_logprobs.tolist() == [[-0.25, -2.0]] * 3
    assert (typos.problem, typos.finish_reason) == ("Tom has 3 aplpes and buys 5. How many?", "length")
    used = [(step.role, step.values) for step in Trace(tools).steps if step.role.startswith("tool")]
    assert used == [("tool call", ()), ("tool result", ("13",))]
    assert (Trace(tools).answer.value, tools.gold) == ("13", "13")


def test_an_inspect_log_that_was_never_finished(tmp_path, notes):
    log = json.loads((DATA / "inspect/sums.json").read_text())
    chosen = log["samples"][0] | {"choices": ["12", "13"], "target": "13", "input": "attachment://a"}
    failed = chosen | {"id": 2, "output": {"choices": []}, "error": {"message": "Cancelled"}}
    with zipfile.ZipFile(tmp_path / "log.eval", "w") as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": log["eval"]}))
        archive.writestr("samples/1_epoch_1.json", json.dumps(chosen | {"attachments": {"a": "Which?"}}))
        archive.writestr("samples/2_epoch_1.json", json.dumps(failed | {"input": "Which?"}))
        archive.writestr("samples/3_epoch_1.json", "{")
    with pytest.raises(UserError, match=r"3_epoch_1\.json: this sample is damaged"):
        read_rollouts(tmp_path)
    (found,) = read_rollouts(Table(tmp_path, skip_bad_rows=True))
    assert (found.problem, found.gold) == ("Which?\nA) 12\nB) 13", "B")
    assert "2_epoch_1.json: Cancelled" in notes.text


def harness_file(folder, task, question, answers, **more):
    rows = [
        {"doc_id": 0, "doc": {"question": question}, "target": "3 + 5 = 8\n#### 8", "resps": [answers], "filter": name}
        | {"arguments": {"gen_args_0": {"arg_0": f"Q: {question}\nA:", "arg_1": {}}}}
        | more
        for name in ("strict-match", "flexible-extract")
    ]
    folder.mkdir(exist_ok=True)
    return write_jsonl(folder / f"samples_{task}_2026-01-02T03-04-05.678.jsonl", rows)


def test_harness_samples_count_once_per_repeat_not_per_filter(tmp_path):
    path = harness_file(tmp_path / "org__llm", "gsm8k", "3 + 5?", ["#### 8", "#### 9"])
    rows = cot_analyzer.parse(path).select("model_id", "problem_id", "sample", "correct").rows()
    assert rows == [("org/llm", "0", 0, True), ("org/llm", "0", 1, False)]
    path.with_name("results_2026-01-02T03-04-05.678.json").write_text('{"results": {}, "model_name": "org/a__b"}')
    assert {(r.key.model_id, r.problem) for r in read_rollouts(path.parent)} == {("org/a__b", "3 + 5?")}


def test_a_manifest_or_a_mapping_says_how_two_tasks_belong_together(tmp_path):
    harness_file(tmp_path, "gsm8k", "3 + 5?", ["#### 8"])
    typos = harness_file(tmp_path, "gsm8k_typos", "3 pls 5?", ["#### 15"])
    manifest = pl.DataFrame({"file": [typos.name], "perturbation": ["typos"]})
    assert cot_analyzer.label(tmp_path, manifest=manifest).select("max_drop", "worst_family").rows() == [(1, "typos")]
    apart = read_cases(Table(tmp_path, columns={"problem_id": "task_id"}, values={"model_id": "m"}), None)
    assert list(apart) == [("m", "default", "gsm8k/0"), ("m", "default", "gsm8k_typos/0")]


def test_a_likelihood_task_is_refused(tmp_path):
    with pytest.raises(UserError, match="generate_until"):
        read_rollouts(harness_file(tmp_path, "arc", "q", [], resps=[[["-1.5", "False"]], [["-2.5", "False"]]]))


@needs_shared
def test_other_peoples_logs(notes):
    assert len(read_rollouts(SHARED / "samples/other/inspect_log.eval")) == 8
    assert "7 requests failed" in notes.text
    assert len(read_rollouts(SHARED / "samples/other/lm_eval_samples.jsonl")) == 5
    assert "--set model_id=" in notes.text


def request_output(prompt):
    """The shape alone. tests/engines/test_vllm.py passes real ones."""

    def position(*entries):
        return {
            i: SimpleNamespace(logprob=logprob, rank=rank, decoded_token=text) for i, logprob, rank, text in entries
        }

    outside = position((7, -9.0, 40, "8"), (1, -0.5, 1, "9"), (2, -1.5, 2, "7"))
    inside = position((4, -2.0, 2, "."), (3, -0.25, 1, "!"))
    completion = SimpleNamespace(text="8.", token_ids=[7, 4], logprobs=[outside, inside], finish_reason="stop")
    return SimpleNamespace(prompt=prompt, outputs=[completion, completion])


def test_vllm_outputs():
    chat = request_output(
        "<|im_start|>system\nHi<|im_end|>\n<|im_start|>user\n3 + 5?<|im_end|>\n<|im_start|>assistant\n"
    )
    frame = cot_analyzer.from_vllm([chat, chat], "m")
    assert frame.select("problem", "sample").rows() == [("3 + 5?", n) for n in range(4)]
    assert frame.select("tokens", "logprobs", "top_logprobs").row(0) == (
        *(["8", "."], [-9.0, -2.0]),
        [[-0.5, -1.5], [-0.25, -2.0]],
    )
    asked = pl.DataFrame(
        {"problem_id": "a", "perturbation": ["original", "typos"], "problem": ["q", "qq"], "gold": "8"}
    )
    assert cot_analyzer.label(cot_analyzer.from_vllm([chat, chat], "m", asked))["is_robust"].to_list() == [True]
    with pytest.raises(UserError, match=r"2 outputs and 1 problem\b"):
        cot_analyzer.from_vllm([chat, chat], "m", ["q"])
    with pytest.raises(UserError, match="no prompt text"):
        cot_analyzer.from_vllm(request_output(None), "m")


def test_a_table_with_its_own_columns(tmp_path):
    (tmp_path / "r.csv").write_text("Export of Monday\nItem No.;Reply;Target\n12;ANSWER: 2.5;2,5\n13;ANSWER: 1;2\n")
    mapping = ["--column", "problem_id=Item No.", "--column", "text=reply", "--column", "gold=Target"]
    done = cli("parse", "r.csv", *mapping, "--set", "model_id=m", "--out", "out.jsonl", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    found = [(row["model_id"], row["problem_id"], row["correct"]) for row in read_jsonl(tmp_path / "out.jsonl")]
    assert found == [("m", "12", True), ("m", "13", False)]


def test_a_mapping_reaches_into_cells_and_spreads_a_list_of_samples():
    frame = pl.DataFrame(
        [{"chat": [{"content": "Hi"}, {"content": "q"}], "generations": ["a", "b"], "ends": ["stop", "length"]}]
    )
    columns = {"problem": "chat.-1.content", "text": "generations", "finish_reason": "ends"}
    found = read_rollouts(Table(frame, columns=columns, values={"model_id": "m"}))
    assert [(r.problem, r.text, r.finish_reason) for r in found] == [("q", "a", "stop"), ("q", "b", "length")]


def test_one_file_under_two_mappings(tmp_path):
    (tmp_path / "r.jsonl").write_text('{"item": 1.10, "a": "x", "b": "y"}\n{"item": 1.1, "a": "x", "b": "y"}')
    tables = [Table(tmp_path, columns={"problem_id": "item", "text": n}, values={"model_id": n}) for n in "ab"]
    found = [(r.key.model_id, r.key.problem_id, r.text) for r in read_rollouts(tables)]
    assert found == [("a", "1.10", "x"), ("a", "1.1", "x"), ("b", "1.10", "y"), ("b", "1.1", "y")]


def test_a_column_with_our_name_never_stands_in_for_the_mapped_one(tmp_path):
    path = write_jsonl(tmp_path / "r.jsonl", [record(out="a"), record()])
    with pytest.raises(UserError, match="line 2: there is no `text`"):
        read_rollouts(Table(path, columns={"text": "out"}))


def test_a_log_without_samples_does_not_stop_its_folder(tmp_path, notes):
    (tmp_path / "failed.json").write_text('{"eval": {"task": "t", "model": "m"}, "samples": null}')
    assert len(read_rollouts([tmp_path, DATA / "inspect/sums.eval"])) == 6 and "failed.json" in notes.text


def test_problems_and_labels_take_a_mapping_too():
    frame = pl.DataFrame({"task": ["q"], "ok": ["yes"]})
    assert read_problems(Table(frame, columns={"problem": "task"}))[0].text == "q"
    table = Table(frame, columns={"problem_id": "task", "is_robust": "ok"}, values={"model_id": "m"})
    assert [(label.key.problem_id, label.is_robust) for label in read_labels(table)] == [("q", True)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"txt": "reply"}, "Did you mean `text`"),
        ({"reply": "text"}, "Ours go on the left"),
        ({"text": "replie"}, r"no `replie` column \(found: .*reply"),
        ({"text": "reply", "gold": "target"}, "no `target` column"),
    ],
)
def test_a_mistake_in_the_mapping(columns, message):
    frame = pl.DataFrame([record()]).rename({"text": "reply"})
    with pytest.raises(UserError, match=message):
        read_rollouts(Table(frame, columns=columns))
