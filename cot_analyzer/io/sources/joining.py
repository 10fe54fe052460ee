"""Joins raw replies to their requests, and gives them and other tools' logs their cases."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from cot_analyzer.engines.base import Generation
from cot_analyzer.errors import UserError
from cot_analyzer.io.sources.api_replies import (
    CASE_COLUMNS,
    Reply,
    batch_id,
    conversation_id,
    effort_of,
    is_request,
    questions_of,
    request_body,
)
from cot_analyzer.io.sources.providers import Json
from cot_analyzer.io.sources.rollout_rows import COLUMNS, perturbation_of, rollout_from_row
from cot_analyzer.io.tables.files import expand
from cot_analyzer.io.tables.formats import read_rows
from cot_analyzer.io.tables.rows import Row
from cot_analyzer.io.tables.table import Source
from cot_analyzer.records import ORIGINAL, Floats, Rollout
from cot_analyzer.terminal import several

log = logging.getLogger(__name__)

_FILE_COLUMNS = ("file", "file_name", "filename", "path")


class Joiner:
    """Gives each reply its case: from the manifest, or else from its prompt."""

    def __init__(self, manifest: Source | None) -> None:
        self._requests: dict[str, dict[Path | None, Json]] = {}
        self._answered: set[str] = set()
        self._files: set[Path] = set()
        self._requests_without_id: list[str] = []
        self._manifest = _read_manifest(manifest) if manifest is not None else None
        # Counts for `report`: how rollouts got their case, and the replies whose logprobs are not raw.
        self._by_manifest = 0
        self._by_prompt = 0
        self._without_request = 0
        self._not_raw = 0

    def add_request(self, row: Row, path: Path | None) -> None:
        custom_id = batch_id(row)
        body = request_body(row.cells)
        bodies_by_file = self._requests.setdefault(custom_id or "", {})
        first_body = bodies_by_file.setdefault(path, body)
        if custom_id and body != first_body:
            raise row.error(f"the custom_id {custom_id} is used twice. Give each request its own.")
        if path:
            self._files.add(path)
        is_request_file = path is not None and ".request." in path.name
        if not custom_id and not is_request_file:
            self._requests_without_id.append(row.where)

    def rollouts(self, reply: Reply) -> Iterator[Rollout]:
        request = self._request(reply)
        listed = self._manifest_row(reply.row.word("custom_id"), reply.path)
        if not reply.is_raw:
            self._not_raw += 1
        for index, generation in reply.choices:
            prompt = _prompt(reply.row, request, index)
            if request.get("echo") and prompt:
                generation = _without_echo(generation, prompt)
            cells = {
                "model_id": reply.row.cells["model"] or request.get("model"),
                "reasoning_effort": effort_of(request) or reply.row.cells["effort"],
                "problem": prompt,
                "text": generation.text,
                "reasoning": generation.reasoning,
                "finish_reason": generation.finish_reason,
                **_case_cells(reply.row),
            }
            if listed:
                cells |= _case_cells(listed)
            if len(reply.choices) > 1:
                cells.pop("sample", None)
            self._count(cells, is_listed=listed is not None)
            if perturbation_of(Row("", cells)) == ORIGINAL:
                conversation = conversation_id(questions_of(request))
                if conversation and not listed:
                    cells.setdefault("problem_id", conversation)
                if not cells["problem"]:
                    cells.setdefault("problem_id", _reply_id(reply))
            rollout = rollout_from_row(Row((listed or reply.row).where, cells))
            top = _requested_top(generation, request)
            yield replace(rollout, tokens=generation.tokens, logprobs=generation.logprobs, top_logprobs=top)

    def cells_for(self, path: Path | None, custom_id: str | None) -> dict[str, Any]:
        """What the manifest says of a row, or of a whole file, such as another tool's log of one perturbation."""
        listed = self._manifest_row(custom_id, path)
        if listed is None:
            return {}
        self._by_manifest += 1
        return _case_cells(listed)

    def add_reply(self, row: Row) -> None:
        self._answered.add(batch_id(row) or "")

    def report(self) -> None:
        unanswered = sorted(self._requests.keys() - self._answered - {""})
        if unanswered:
            log.warning(
                "No output has a row for %s, such as %s.", several(len(unanswered), "batch request"), unanswered[0]
            )
        if self._requests_without_id:
            log.warning(
                "Rows that look like requests, and that no reply names, are left out: %d, such as %s. "
                "If they hold a reply, map it with --column text=NAME.",
                len(self._requests_without_id),
                self._requests_without_id[0],
            )
        if self._manifest is not None and not self._by_manifest:
            raise UserError(
                "The manifest matches no raw API reply or log. Its `custom_id` or `file` column must name them, "
                f"and has values such as {next(iter(self._manifest))}."
            )
        if self._not_raw:
            log.warning(
                "%s probabilities in place of logprobs. llama.cpp takes those after its sampling filters, "
                "so they are not raw, and entropy comes out too low. Turn off `post_sampling_probs`.",
                several(self._not_raw, "reply has", "replies have"),
            )
        lacking = "No manifest was given" if self._manifest is None else "The manifest leaves some replies out"
        if self._by_prompt:
            log.info("%s, so equal prompts form a case (%s).", lacking, several(self._by_prompt, "rollout"))
        if self._without_request:
            log.warning(
                "%s no request, so each reply is a case of its own. "
                "Give the requests too, --set problem=TEXT or --manifest.",
                several(self._without_request, "rollout has", "rollouts have"),
            )

    def _count(self, cells: dict[str, Any], is_listed: bool) -> None:
        if is_listed:
            self._by_manifest += 1
        elif cells.get("problem_id"):
            return
        elif cells["problem"]:
            self._by_prompt += 1
        else:
            self._without_request += 1

    def _manifest_row(self, custom_id: str | None, path: Path | None) -> Row | None:
        """The row that names the custom_id, or else the longest ending of the path, or else its stem."""
        if not self._manifest:
            return None
        names = [custom_id] if custom_id else []
        if path:
            parts = path.resolve().parts
            names += ["/".join(parts[start:]).replace("//", "/") for start in range(len(parts))]
            names.append(path.stem)
        for name in names:
            if name in self._manifest:
                return self._manifest[name]
        return None

    def _request(self, reply: Reply) -> Json:
        """Finds a reply's request: in its own row, in the file beside it, or in any given file with its custom_id."""
        own: Json = reply.row.cells["request"]
        if own:
            return own
        custom_id = reply.row.word("custom_id")
        if reply.path:
            batch_file, single_file = request_files(reply.path)
            beside = batch_file if custom_id else single_file
            if beside != reply.path and beside not in self._files and beside.is_file():
                self._files.add(beside)
                for row in filter(is_request, read_rows(beside, ())):
                    self.add_request(row, beside)
        else:
            beside = None
        bodies_by_file = self._requests.get(custom_id or "", {})
        if beside in bodies_by_file:
            # A frame has no file beside it. Its own requests are stored under None, and are not matched this way.
            return bodies_by_file[beside] if beside else {}
        if not custom_id:
            return {}
        bodies = list(bodies_by_file.values())
        if any(body != bodies[0] for body in bodies):
            raise reply.row.error(
                f"several batch inputs have the custom_id {custom_id}. Name the files NAME_input.jsonl and "
                "NAME_output.jsonl in pairs, or read one batch at a time."
            )
        return bodies[0] if bodies else {}


def _case_cells(row: Row) -> dict[str, Any]:
    return {name: row.cells[name] for name in CASE_COLUMNS if row.word(name)}


def _reply_id(reply: Reply) -> str:
    """The reply's custom_id, or else its file's name and line."""
    place = reply.row.where
    if reply.path:
        place = place.removeprefix(f"{reply.path.parent}/")
    return reply.row.word("custom_id") or place


def _requested_top(generation: Generation, request: Json) -> Floats | None:
    """The top k logprobs. A text completion lists the sampled token too, even if it is not among them."""
    k = request.get("logprobs")
    if generation.top_logprobs is None or type(k) is not int:
        return generation.top_logprobs
    return generation.top_logprobs[:, :k] if k > 0 else None


def _read_manifest(source: Source) -> dict[str, Row]:
    listed: dict[str, Row] = {}
    for item in expand(source):
        for row in read_rows(item.source, ("custom_id", *_FILE_COLUMNS, *COLUMNS)):
            name = row.word("custom_id", *_FILE_COLUMNS)
            row.cells.update(problem_id=row.word("problem_id", "id"), gold=row.word("gold", "answer"))
            if name is None:
                raise row.missing("custom_id", "A manifest names each reply by `custom_id` or by `file`.")
            key = name.replace("\\", "/").removeprefix("./")
            first = listed.setdefault(key, row)
            if first.cells != row.cells:
                raise row.error(f"{name} is listed twice, with different values. Remove one.")
    if not listed:
        raise UserError(f"The manifest {'' if isinstance(source, pl.DataFrame) else source} is empty.")
    return listed


def request_files(replies: Path) -> tuple[Path, Path]:
    """Where the requests may lie beside a file of replies: those of a batch, and that of a single reply."""
    batch_file = replies.with_name(replies.name.replace("output", "input"))
    single_file = replies.with_name(replies.name.replace(".json", ".request.json"))
    return batch_file, single_file


def _prompt(row: Row, request: Json, index: int) -> str | None:
    """The last user message, or the completion's prompt."""
    try:
        asked = questions_of(request)
        if asked:
            return asked[-1]
        prompt = request.get("prompt")
        if isinstance(prompt, list) and prompt and isinstance(prompt[0], str):
            prompt = prompt[index // (request.get("n") or 1)]
    except (LookupError, TypeError, AttributeError) as error:
        raise row.error(f"the request of this reply is not a chat or completion request ({error!r}).") from None
    return prompt if isinstance(prompt, str) else None


def _without_echo(generation: Generation, prompt: str) -> Generation:
    """Cuts the echoed prompt off. With nothing generated, it is what the user wanted scored, and stays."""
    if not generation.text.startswith(prompt) or generation.text == prompt:
        return generation
    tokens = generation.tokens or ()
    start = length = 0
    while start < len(tokens) and length < len(prompt):
        length += len(tokens[start])
        start += 1
    return replace(
        generation,
        text=generation.text[len(prompt) :],
        tokens=tokens[start:] or None,
        logprobs=None if generation.logprobs is None else generation.logprobs[start:],
        top_logprobs=None if generation.top_logprobs is None else generation.top_logprobs[start:],
    )
