"""Reads chats whose last turn is the reply, as data sets keep them in `messages`."""

from collections.abc import Mapping, Sequence
from typing import Any

from cot_analyzer.engines.replies import message_text, read_choice
from cot_analyzer.errors import UserError
from cot_analyzer.io.sources.api_replies import SHAPE_ERRORS, conversation_id, effort_of, is_reply, questions_of
from cot_analyzer.io.sources.file import Entry, File
from cot_analyzer.io.sources.providers import Json, is_question, with_calls
from cot_analyzer.io.sources.rollout_rows import FINISH_COLUMNS, perturbation_of
from cot_analyzer.io.tables.rows import Row, is_empty
from cot_analyzer.records import ORIGINAL

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}


def is_chat(row: Row) -> bool:
    """Whether the row holds a whole chat, and not a request that ends with the start of a reply."""
    if "text" in row.cells or row.cells.get("continue_final_message") or is_reply(row):
        return False
    try:
        return bool(_turns(row)[-1]["role"] == "assistant")
    except (UserError, *SHAPE_ERRORS):
        return False


def read(file: File, row: Row) -> Sequence[Entry]:
    try:
        turns = _turns(row)
        if turns[-1]["role"] != "assistant":
            return [f"{row.where}: its last turn is not the assistant's"]
        record = _record(row, turns)
    except SHAPE_ERRORS as error:
        raise row.error(f"`messages` must be a list of turns, each with `role` and `content` ({error!r}).") from None
    return file.rollouts(row, [record])


def _turns(row: Row) -> list[Json]:
    """The turns in OpenAI's form. ShareGPT has `from` and `value`."""
    turns: list[Json] = []
    for turn in row.nested("messages") or row.nested("conversations"):
        role = turn.get("role") or turn["from"]
        turns.append({**turn, "role": _ROLES.get(role, role), "content": turn.get("content") or turn.get("value")})
    return turns


def _record(row: Row, turns: list[Json]) -> dict[str, Any]:
    """The row's own columns, over what the turns say. Turns with tools since the question count as thinking."""
    last = turns[-1]
    asked = questions_of({"messages": turns})
    reply = read_choice({"message": with_calls(last)})
    start = 0
    for index, turn in enumerate(turns):
        if is_question(turn):
            start = index + 1
    tool_use = "".join(f"{_turn_text(turn)}\n" for turn in turns[start:-1] if turn["role"] != "system")
    record = {name: last.get(name) for name in ("logprobs", *FINISH_COLUMNS)}
    record |= {
        "model_id": row.cells.get("model"),
        "reasoning_effort": effort_of(row.cells),
        "problem_id": _problem_id(row, asked),
        "problem": asked[-1] if asked else None,
        "reasoning": tool_use + (reply.reasoning or ""),
    }
    return record | _own_cells(row) | {"text": reply.text}


def _problem_id(row: Row, asked: list[str]) -> str | None:
    """The row's `id` counts only beside a `perturbation`, since it often numbers the samples."""
    named = row.word("id") if "perturbation" in row.cells else None
    if named or perturbation_of(row) != ORIGINAL:
        return named
    return conversation_id(asked)


def _own_cells(row: Row) -> dict[str, Any]:
    """The cells that are not empty, nor a setting of the request, as in `"logprobs": true`."""
    own = {name: cell for name, cell in row.cells.items() if not is_empty(cell)}
    if isinstance(own.get("reasoning"), Mapping):
        del own["reasoning"]
    if isinstance(own.get("logprobs"), int):
        del own["logprobs"]
    return own


def _turn_text(turn: Json) -> str:
    """An assistant's turn or a tool's result, as a chat template writes it."""
    if turn["role"] == "assistant":
        reply = read_choice({"message": with_calls(turn)})
        return (reply.reasoning or "") + reply.text
    blocks = turn["content"] if isinstance(turn["content"], list) else [{"content": turn["content"]}]
    result = "".join(message_text(block.get("content") or block.get("text")) for block in blocks)
    return f"<tool_response>{result}</tool_response>"
