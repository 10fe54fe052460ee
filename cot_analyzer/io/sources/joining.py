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
from cot_analyzer.io.tables.files import Source, expand
from cot_analyzer.io.tables.formats import read_rows
from cot_analyzer.io.tables.rows import Row
from cot_analyzer.records import ORIGINAL, Rollout
from cot_analyzer.terminal import several

log = logging.getLogger(__name__)

_FILE_COLUMNS = ("file", "file_name", "filename", "path")


class Joiner:
    """Gives each reply its case: from the manifest, or else from its prompt."""

    def __init__(self, manifest: Source | None) -> None:
        self._requests: dict[str, dict[Path | None, Json]] = {}
        self._answered: set[str] = set()
        self._files: set[Path] = set()
        self._strays: list[str] = []
        self._manifest = _read_manifest(manifest) if manifest is not None else None
        self._listed = self._by_prompt = self._alone = self._not_raw = 0

    def add_request(self, row: Row, path: Path | None) -> None:
        custom_id, body = batch_id(row), request_body(row.cells)
        if self._requests.setdefault(custom_id or "", {}).setdefault(path, body) != body and custom_id:
            raise row.error(f"the custom_id {custom_id} is used twice. Give each request its own.")
        self._files.update([path] if path else [])
        if not custom_id and not (path and ".request." in path.name):
            self._strays.append(row.where)

    def rollouts(self, reply: Reply) -> Iterator[Rollout]:
        request, listed = self._request(reply), self._listing(reply.row.word("custom_id"), reply.path)
        self._not_raw += not reply.is_raw
        for index, generation in reply.choices:
            prompt = _prompt(reply.row, request, index)
            if request.get("echo") and prompt:
                generation = _without_echo(generation, prompt)
            effort = effort_of(request) or reply.row.cells["effort"]
            cells = {"model_id": reply.row.cells["model"] or request.get("model"), "reasoning_effort": effort}
            cells |= {"problem": prompt, "text": generation.text, "reasoning": generation.reasoning}
            cells |= {"finish_reason": generation.finish_reason}
            for source in filter(None, (reply.row, listed)):
                cells |= {name: source.cells[name] for name in CASE_COLUMNS if source.word(name)}
            if len(reply.choices) > 1:
                cells.pop("sample", None)
            if listed:
                self._listed += 1
            elif not cells.get("problem_id"):
                self._by_prompt += bool(cells["problem"])
                self._alone += not cells["problem"]
            original = perturbation_of(Row("", cells)) == ORIGINAL
            conversation = conversation_id(questions_of(request))
            if original and not listed and conversation:
                cells.setdefault("problem_id", conversation)
            if original and not cells["problem"]:
                place = reply.row.where.removeprefix(f"{reply.path.parent}/") if reply.path else reply.row.where
                cells.setdefault("problem_id", reply.row.word("custom_id") or place)
            rollout = rollout_from_row(Row((listed or reply.row).where, cells))
            top, k = generation.top_logprobs, request.get("logprobs")
            if top is not None and type(k) is int:
                # A text completion lists the sampled token too, even if it is not among the top k.
                top = top[:, :k] if k > 0 else None
            yield replace(rollout, tokens=generation.tokens, logprobs=generation.logprobs, top_logprobs=top)

    def cells_for(self, path: Path | None, custom_id: str | None = None) -> dict[str, Any]:
        """What the manifest says of a row, or of a whole file, such as another tool's log of one perturbation."""
        listed = self._listing(custom_id, path)
        self._listed += listed is not None
        return {name: listed.cells[name] for name in CASE_COLUMNS if listed.word(name)} if listed else {}

    def add_reply(self, row: Row) -> None:
        self._answered.add(batch_id(row) or "")

    def report(self) -> None:
        unanswered = sorted(self._requests.keys() - self._answered - {""})
        if unanswered:
            log.warning(
                "No output has a row for %s, such as %s.", several(len(unanswered), "batch request"), unanswered[0]
            )
        if self._strays:
            log.warning(
                "Rows that look like requests, and that no reply names, are left out: %d, such as %s. "
                "If they hold a reply, map it with --column text=NAME.",
                len(self._strays),
                self._strays[0],
            )
        if self._manifest is not None and not self._listed:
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
        if self._alone:
            log.warning(
                "%s no request, so each reply is a case of its own. "
                "Give the requests too, --set problem=TEXT or --manifest.",
                several(self._alone, "rollout has", "rollouts have"),
            )

    def _listing(self, custom_id: str | None, path: Path | None) -> Row | None:
        names = [custom_id]
        if path and self._manifest:
            parts = path.resolve().parts
            names += ["/".join(parts[i:]).replace("//", "/") for i in range(len(parts))] + [path.stem]
        return next((self._manifest[n] for n in names if self._manifest and n in self._manifest), None)

    def _request(self, reply: Reply) -> Json:
        """Finds a reply's request: in its own row, in the file beside it, or in any given file with its custom_id."""
        own: Json = reply.row.cells["request"]
        if own:
            return own
        custom_id, beside = reply.row.word("custom_id"), None
        if reply.path:
            beside = request_files(reply.path)[0 if custom_id else 1]
            if beside != reply.path and beside not in self._files and beside.is_file():
                self._files.add(beside)
                for row in filter(is_request, read_rows(beside, ())):
                    self.add_request(row, beside)
        candidates = self._requests.get(custom_id or "", {})
        if beside in candidates or not custom_id:
            return candidates.get(beside, {}) if beside else {}
        bodies = list(candidates.values())
        if any(body != bodies[0] for body in bodies):
            raise reply.row.error(
                f"several batch inputs have the custom_id {custom_id}. Name the files NAME_input.jsonl and "
                "NAME_output.jsonl in pairs, or read one batch at a time."
            )
        return bodies[0] if bodies else {}


def _read_manifest(source: Source) -> dict[str, Row]:
    listed: dict[str, Row] = {}
    for item in expand(source):
        for row in read_rows(item.source, ("custom_id", *_FILE_COLUMNS, *COLUMNS)):
            name = row.word("custom_id", *_FILE_COLUMNS)
            row.cells.update(problem_id=row.word("problem_id", "id"), gold=row.word("gold", "answer"))
            if name is None:
                raise row.missing("custom_id", "A manifest names each reply by `custom_id` or by `file`.")
            if listed.setdefault(name.replace("\\", "/").removeprefix("./"), row).cells != row.cells:
                raise row.error(f"{name} is listed twice, with different values. Remove one.")
    if not listed:
        raise UserError(f"The manifest {'' if isinstance(source, pl.DataFrame) else source} is empty.")
    return listed


def request_files(replies: Path) -> tuple[Path, Path]:
    """Where the requests may lie beside a file of replies: those of a batch, and that of a single reply."""
    name = replies.name
    return replies.with_name(name.replace("output", "input")), replies.with_name(name.replace(".json", ".request.json"))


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
    tokens, start, length = generation.tokens or (), 0, 0
    while start < len(tokens) and length < len(prompt):
        start, length = start + 1, length + len(tokens[start])
    sampled, top = (None if c is None else c[start:] for c in (generation.logprobs, generation.top_logprobs))
    text = generation.text[len(prompt) :]
    return replace(generation, text=text, tokens=tokens[start:] or None, logprobs=sampled, top_logprobs=top)
