"""Reads the logs of Inspect AI, as `.eval` archives or as JSON."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase
from textwrap import shorten
from typing import Any

from cot_analyzer.errors import UserError
from cot_analyzer.io.sources.file import Entry, File
from cot_analyzer.io.sources.providers import Json
from cot_analyzer.io.sources.rollout_rows import variant_cells
from cot_analyzer.io.tables.limits import check_record, check_unpacked
from cot_analyzer.io.tables.rows import Row
from cot_analyzer.io.tables.streams import ZstdError, zipfile

ENDING = ".eval"
# A log that is still being written, or was killed, has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_ATTACHMENT = "attachment://"


def is_log(row: Row) -> bool:
    header = row.cells.get("eval")
    return isinstance(header, Mapping) and "task" in header and "model" in header


def is_sample(row: Row) -> bool:
    return is_log(row) and "epoch" in row.cells


def samples_in(log: Row) -> Iterator[Row | UserError]:
    """A row per sample of a log in JSON, with the log's header beside the sample's own cells."""
    samples = log.cells.get("samples")
    if not isinstance(samples, list):
        raise log.error("this Inspect log holds no samples. Run the task without --no-log-samples.")
    for index, sample in enumerate(samples, 1):
        yield _sample_row(f"{log.where}, sample {index}", log.cells, sample)


def archive_samples(path: Path) -> Iterator[Row | UserError]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(str(path), sum(member.file_size for member in archive.infolist()), path.stat().st_size)

            def load(name: str) -> Any:
                size = archive.getinfo(name).file_size
                check_record(f"{path}, {name}", size)
                with archive.open(name) as member:
                    return json.loads(member.read(size))

            # A retried sample is in the archive twice, and its name leads to the later one.
            names = dict.fromkeys(archive.namelist())
            header = next((load(name) for name in _HEADERS if name in names), None)
            if not isinstance(header, dict) or not is_log(Row("", header)):
                raise UserError(f"{path} is not an Inspect log: it has no {_HEADERS[0]} that names a task and a model.")
            for name in names:
                if name.startswith("samples/") and name.endswith(".json"):
                    try:
                        yield _sample_row(f"{path}, {name}", header, load(name))
                    except (ValueError, RecursionError, zipfile.BadZipFile, zlib.error, ZstdError) as error:
                        yield UserError(f"{path}, {name}: this sample is damaged ({error}).")
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, ZstdError) as error:
        raise UserError(f"Cannot read the Inspect log {path}: {error}. Is it complete?") from error


def _sample_row(where: str, header: Json, sample: object) -> Row | UserError:
    if not isinstance(sample, dict):
        return UserError(f"{where}: expected an Inspect sample, found {type(sample).__name__}.")
    return Row(where, {"epoch": 1} | sample | {"eval": header["eval"], "plan": header.get("plan")})


def read(file: File, row: Row) -> Sequence[Entry]:
    records = records_of(row)
    return [records] if isinstance(records, str) else file.rollouts(row, records)


def records_of(row: Row) -> list[dict[str, Any]] | str:
    """A record per choice, or why the sample has none. A sample whose scorer failed is still a rollout."""
    try:
        return _records(row.cells) or f"{row.where}: {_failure(row.cells)}"
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise row.error(f"this is not a whole Inspect sample ({error!r}).") from None


def _failure(sample: Json) -> str:
    reason = (sample.get("error") or {}).get("message") or (sample.get("output") or {}).get("error")
    return shorten(str(reason or "the model gave no output"), 200)


def _records(sample: Json) -> list[dict[str, Any]]:
    header, attached = sample["eval"], sample.get("attachments") or {}
    settings = (header.get("model_generate_config") or {}) | ((sample["plan"] or {}).get("config") or {})
    output = sample.get("output") or {}
    choices = [] if output.get("error") else output.get("choices") or []
    problem, gold = _question(sample, attached)
    shared = {
        "model_id": header["model"],
        "reasoning_effort": settings.get("reasoning_effort"),
        "problem_id": sample["id"],
        "task_id": f"{header['task']}/{sample['id']}",
        "problem": problem,
        "gold": gold,
    } | variant_cells(sample.get("metadata"))
    tool_use = "".join(_turn(message, attached) for message in _tool_turns(sample.get("messages") or []))
    return [
        shared
        | {
            "sample": (int(sample["epoch"]) - 1) * len(choices) + index,
            "text": _content(choice["message"], "text", attached),
            "reasoning": tool_use + _content(choice["message"], "reasoning", attached),
            "finish_reason": None if choice.get("stop_reason") == "unknown" else choice.get("stop_reason"),
            "logprobs": choice.get("logprobs"),
        }
        for index, choice in enumerate(choices)
    ]


def _question(sample: Json, attached: Json) -> tuple[str, Any]:
    """The problem and its gold. With options, the model answers by letter, so gold becomes the letter too."""
    asked, target = sample["input"], sample.get("target")
    messages = [{"content": asked}] if isinstance(asked, str) else [m for m in asked if m["role"] == "user"]
    problem = _content(messages[-1], "text", attached) if messages else ""
    gold = (target[0] if target else None) if isinstance(target, list) else target
    options = dict(zip(ascii_uppercase, sample.get("choices") or (), strict=False))
    if gold not in options:
        gold = next((letter for letter, option in options.items() if option == gold), gold)
    return problem + "".join(f"\n{letter}) {option}" for letter, option in options.items()), gold


def _content(message: Json, kind: str, attached: Json) -> str:
    """A message's text or its reasoning. Reasoning that the provider encrypted counts by its summary."""
    content = message.get("content") or ""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    texts = [part.get("summary" if part.get("redacted") else kind) or "" for part in parts if part["type"] == kind]
    return "\n".join(attached[t.removeprefix(_ATTACHMENT)] if t.startswith(_ATTACHMENT) else t for t in texts)


def _tool_turns(messages: list[Json]) -> list[Json]:
    """What lies between the question and the final reply."""
    used = [index for index, message in enumerate(messages) if message.get("tool_calls") or message["role"] == "tool"]
    return [m for m in messages[used[0] : used[-1] + 1] if m["role"] in ("assistant", "tool")] if used else []


def _turn(message: Json, attached: Json) -> str:
    if message["role"] == "tool":
        result = _content(message, "text", attached) or (message.get("error") or {}).get("message", "")
        return f"<tool_response>{result}</tool_response>\n"
    said = [_content(message, kind, attached) for kind in ("reasoning", "text")]
    calls = [{"name": call["function"], "arguments": call["arguments"]} for call in message.get("tool_calls") or ()]
    said += [f"<tool_call>{json.dumps(call, ensure_ascii=False)}</tool_call>" for call in calls]
    return "".join(f"{text}\n" for text in said if text)
