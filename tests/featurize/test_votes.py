import math

import polars as pl
from pytest import approx
from support import record

from cot_analyzer import attempts, vote

HALF, QUARTER = math.log(0.5), math.log(0.25)


def test_one_sure_attempt_outvotes_two_unsure_ones():
    # 0.5 bits score 0.35 and weigh 2.857; 1.5 bits score 1.05 and weigh 0.952.
    sure = record(text="ANSWER: 7", top_logprobs=[[HALF]], gold="7")
    unsure = record(text="ANSWER: 8", top_logprobs=[[HALF, QUARTER, QUARTER]], gold="7")
    rows = pl.DataFrame([unsure, unsure, sure, unsure | {"perturbation": "typos"}], infer_schema_length=None)
    elected = vote(rows).row(0, named=True)
    assert (elected["answer"], elected["votes"], elected["weight"]) == ("7", 1, approx(1 / 0.35))
    assert (elected["majority_answer"], elected["tail_answer"], elected["bottom10_answer"]) == ("8", "8", "8")
    assert (elected["correct"], elected["majority_correct"]) == (True, False)
    table = attempts(rows)
    assert table["weight"].to_list() == approx([1 / 1.05, 1 / 1.05, 1 / 0.35])
    assert table["tail"].to_list() == approx([-(HALF + 2 * QUARTER) / 3] * 2 + [-HALF])


def test_without_logprobs_the_majority_decides():
    rows = pl.DataFrame([record(text="ANSWER: 8"), record(text="ANSWER: 1/2"), record(text="ANSWER: 0.5")])
    assert vote(rows).select("answer", "votes", "weight", "method", "tail_answer").row(0) == (
        "0.5",
        2,
        2,
        "majority",
        None,
    )


def test_a_forced_answer_votes_and_is_marked():
    forced = [{"position": 9, "answer": "5", "logprob": -1.0}]
    rows = pl.DataFrame([record(text="<think>so", finish_reason="length", forced_answers=forced)])
    assert vote(rows)["answer"][0] == "5"
    assert attempts(rows).select("answer", "forced").row(0) == ("5", True)


def test_label_rollouts_vote_unless_only_the_probes_have_logprobs():
    labels = [record(role="label", text="ANSWER: 8")] * 2
    assert vote(pl.DataFrame([record(role="probe"), *labels]))["answer"][0] == "8"
    assert vote(pl.DataFrame([record(role="probe", top_logprobs=[[HALF]]), *labels]))["attempts"][0] == 1


def test_no_answer_elects_nothing():
    assert vote(pl.DataFrame([record(text="No idea.")])).select("answer", "votes").row(0) == (None, 0)
