"""Each provider's reply to one problem: finished with thinking, and cut off."""

import json
import math

import pytest
from pytest import approx
from support import write_jsonl

import cot_analyzer
from cot_analyzer import Table, UserError
from cot_analyzer.io.rollouts import read_rollouts

QUESTION, THOUGHT, REPLY = "What is 6 * 7?", "Six sevens. ", "It is 42."
TOKENS = ("It", " is", " 42.")
ASKED = [{"role": "user", "content": QUESTION}]
ENTRIES = [{"token": t, "logprob": -0.5, "top_logprobs": [{"logprob": -0.5}, {"logprob": -2.0}]} for t in TOKENS]
SETTINGS = {"text": {"format": {"type": "text"}}}
BLOCKS = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": REPLY}]


def chat(message, ending="stop", logprobs=None):
    return {"model": "m", "choices": [{"message": message, "finish_reason": ending, "logprobs": logprobs}]}


def responses(cut):
    output = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"type": "message", "content": [{"type": "output_text", "text": REPLY, "logprobs": ENTRIES}]},
    ]
    ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}} if cut else {}
    return (
        {"object": "response", "model": "m", "status": "completed", "error": None, "output": output} | ending | SETTINGS
    )


def anthropic(cut):
    return {"role": "assistant", "model": "m", "content": BLOCKS, "stop_reason": "max_tokens" if cut else "end_turn"}


def gemini(cut, names=("finishReason", "logprobsResult", "chosenCandidates", "topCandidates", "logProbability")):
    ending, result, chosen, top, logprob = names
    logprobs = {
        chosen: [{"token": token, logprob: -0.5} for token in TOKENS],
        top: [{"candidates": [{logprob: -0.5}, {logprob: -2.0}]}] * 3,
    }
    content = {"parts": [{"text": THOUGHT, "thought": True}, {"text": REPLY}]}
    return {"candidates": [{"content": content, ending: "MAX_TOKENS" if cut else "STOP", result: logprobs}]}


def gemini_sdk(cut):
    return gemini(cut, ("finish_reason", "logprobs_result", "chosen_candidates", "top_candidates", "log_probability"))


def ollama_chat(cut):
    message = {"role": "assistant", "content": REPLY, "thinking": THOUGHT}
    return {"message": message, "done": True, "done_reason": "length" if cut else "stop", "logprobs": ENTRIES}


def ollama_generate(cut):
    return {"response": REPLY, "thinking": THOUGHT, "done": True, "done_reason": "length" if cut else "stop"}


def llama_cpp(cut):
    ending = {"stop": True, "stop_type": "limit" if cut else "eos", "tokens_predicted": 3}
    return {"content": REPLY, "completion_probabilities": ENTRIES} | ending


def sglang(cut):
    logprobs = {"output_token_logprobs": [[-0.5, 1, token] for token in TOKENS]}
    logprobs["output_top_logprobs"] = [[[-0.5, 1, "a"], [-2.0, 2, "b"]]] * 3
    return {"text": REPLY, "meta_info": {"finish_reason": {"type": "length" if cut else "stop"}} | logprobs}


def magistral(cut):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}
    return chat({"content": [thinking, BLOCKS[1]]}, "model_length" if cut else "stop")


def minimax(cut):
    details = [{"type": "reasoning.text", "text": THOUGHT}]
    return chat({"content": REPLY, "reasoning_details": details}, "length" if cut else "stop")


def transcript(cut):
    return {
        "messages": [*ASKED, {"role": "assistant", "content": BLOCKS}],
        "finish_reason": "length" if cut else "stop",
    }


@pytest.mark.parametrize(
    ("reply", "thinks", "has_logprobs"),
    [
        *((reply, True, True) for reply in (responses, gemini, gemini_sdk, ollama_chat)),
        *((reply, True, False) for reply in (anthropic, ollama_generate, magistral, minimax, transcript)),
        *((reply, False, True) for reply in (llama_cpp, sglang)),
    ],
)
def test_thinking_logprobs_and_a_cut_off_are_kept(tmp_path, reply, thinks, has_logprobs):
    path = write_jsonl(tmp_path / "r.jsonl", [reply(False), reply(True)])
    whole, cut = read_rollouts(Table(path, values={"model_id": "m", "problem": QUESTION}))
    assert (whole.text, whole.reasoning, whole.key) == (REPLY, THOUGHT if thinks else None, cut.key)
    assert (whole.finish_reason, cut.finish_reason) == ("stop", "length")
    if has_logprobs:
        assert (whole.tokens, whole.top_logprobs.tolist()) == (TOKENS, [[-0.5, -2.0]] * 3)


@pytest.mark.parametrize(
    ("request_row", "reply_row"),
    [
        ({"body": {"model": "m", "input": QUESTION}}, {"response": {"status_code": 200, "body": responses(False)}}),
        ({"params": {"model": "m", "messages": ASKED}}, {"result": {"type": "succeeded", "message": anthropic(False)}}),
        (
            {"request": {"contents": [{"parts": [{"text": QUESTION}]}]}},
            {"response": gemini(False) | {"modelVersion": "m"}},
        ),
    ],
    ids=["responses", "anthropic", "gemini"],
)
def test_a_batch_finds_its_requests(tmp_path, request_row, reply_row):
    name = {"key" if "request" in request_row else "custom_id": "q"}
    write_jsonl(tmp_path / "batch_input.jsonl", [name | request_row])
    (found,) = read_rollouts(write_jsonl(tmp_path / "batch_output.jsonl", [name | reply_row]))
    assert (found.key.model_id, found.problem, found.text) == ("m", QUESTION, REPLY)


def test_what_a_server_gave_up_on_is_a_failed_request_and_no_wrong_answer(tmp_path, notes):
    rows = [{"custom_id": "a", "result": {"type": "expired"}}, {"error": {"message": "Overloaded"}}]
    rows += [chat({"content": "So we"}, ending) for ending in ("abort", "error", "content_filter", "stop")]
    rows += [chat({"content": None, "refusal": "No."}), {"promptFeedback": {"blockReason": "SAFETY"}}]
    assert len(read_rollouts(write_jsonl(tmp_path / "r.jsonl", rows))) == 1
    assert (
        "SAFETY" in notes.text
        and "7 requests failed" in notes.text
        and "expired" in notes.text
        and "`content_filter`" in notes.text
    )


def test_probabilities_after_the_filters_are_read_with_a_warning(tmp_path, notes):
    entries = [{"token": "42", "prob": 0.75, "top_probs": [{"prob": 0.75}, {"prob": 0.25}]}]
    (found,) = read_rollouts(
        write_jsonl(tmp_path / "r.jsonl", [chat({"content": "42"}, logprobs={"content": entries})])
    )
    assert found.top_logprobs[0] == approx([math.log(0.75), math.log(0.25)]) and "not raw" in notes.text


def test_a_stream_is_refused():
    with pytest.raises(UserError, match=r"row 1: .*stream"):
        read_rollouts([ollama_generate(False) | {"done": False}])


def test_tool_turns_of_a_transcript_are_its_thinking():
    result = {"role": "user", "content": [{"type": "tool_result", "content": "42"}]}
    turns = [
        *ASKED,
        {"role": "assistant", "content": "Let me run it."},
        result,
        {"role": "assistant", "content": REPLY},
    ]
    (found,) = read_rollouts([{"model": "m", "messages": turns}])
    assert (found.problem, found.reasoning) == (QUESTION, "Let me run it.\n<tool_response>42</tool_response>\n")


def turn(**fields):
    return {"messages": [*ASKED, {"role": "assistant", "content": REPLY} | fields]}


@pytest.mark.parametrize(
    "row",
    [
        *(turn() | {name: THOUGHT} for name in ("reasoning", "reasoning_content", "thinking")),
        turn(content=[{"reasoningContent": {"reasoningText": {"text": THOUGHT}}}, {"text": REPLY}]),
        turn(content=[{"type": "reasoning_content", "reasoning_content": {"text": THOUGHT}}, BLOCKS[1]]),
        {"messages": json.dumps(turn(thinking=THOUGHT)["messages"])},
        {"conversations": [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": BLOCKS}]},
        {"problem": QUESTION, "text": REPLY, "thinking": THOUGHT},
    ],
)
def test_thinking_is_found_wherever_a_data_set_keeps_it(row):
    (found,) = read_rollouts([row | {"model_id": "m"}])
    assert (found.problem, found.reasoning, found.text) == (QUESTION, THOUGHT, REPLY)


@pytest.mark.parametrize(
    "row",
    [
        turn(logprobs={"content": ENTRIES}, stop_reason="max_tokens"),
        turn() | {"tokens": TOKENS, "logprobs": [-0.5] * 3, "done_reason": "length"},
        {"problem": QUESTION, "text": REPLY, "logprobs": ENTRIES, "stop_reason": "max_tokens", "thinking": "high"},
    ],
)
def test_so_are_logprobs_and_a_cut_off(row):
    (found,) = read_rollouts([row | {"model_id": "m"}])
    assert (found.tokens, found.logprobs.tolist(), found.finish_reason) == (TOKENS, [-0.5] * 3, "length")
    assert found.reasoning is None


def test_a_row_that_gives_no_rollout_is_named(notes):
    whole = turn() | {"model": "m"}
    assert len(read_rollouts([whole, whole | {"messages": ASKED}, whole | {"finish_reason": "abort"}])) == 1
    assert len(read_rollouts([chat({"content": REPLY}), {"model": "m", "prompt": "q", "response": REPLY}])) == 1
    for said in ("row 2: its last turn", "row 3: it ended with `abort`", "left out: 1, such as the list, row 2"):
        assert said in notes.text


def test_tokens_of_thinking_that_the_text_lacks_belong_to_no_step():
    entries = [ENTRIES[0] | {"token": token} for token in ("<think>", "It", " is", "</think>", *TOKENS)]
    (step,) = cot_analyzer.parse([chat({"content": REPLY}, logprobs={"content": entries})])["steps"][0]
    assert (step["token_start"], step["token_end"]) == (4, 7)


def test_a_list_as_gold_is_not_shared_out_among_the_samples():
    def read(gold):
        rows = [{"model_id": "m", "problem": "q", "answer": gold, "generations": ["a", "b"]}]
        return read_rollouts(Table(rows, columns={"text": "generations", "gold": "answer"}))

    assert [rollout.gold for rollout in read(["2", "2"])] == ["2", "2"]
    with pytest.raises(UserError, match="`gold` must be text"):
        read(["2", "5"])


def test_format_overrules_the_first_row(tmp_path):
    path = tmp_path / "r.json"
    path.write_text(json.dumps(chat({"content": REPLY}) | {"text": "a note", "model_id": "m", "problem": "q"}))
    assert [read_rollouts(Table(path, format=name))[0].text for name in (None, "api")] == ["a note", REPLY]
    with pytest.raises(UserError, match="no format openai"):
        read_rollouts(Table(path, format="openai"))
