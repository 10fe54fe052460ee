"""Rows from JSON: an object per line, an array of objects, or objects that span lines."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

import regex

from cot_analyzer.errors import UserError
from cot_analyzer.storage.files import CHUNK_BYTES, bounded_lines, encoding_error
from cot_analyzer.storage.limits import MAX_RECORD_BYTES, check_record, scaled, too_deep
from cot_analyzer.storage.rows import ID_COLUMNS, Row, column_name, headers_for

# Files joined with `cat` have a byte-order mark in the middle.
_SPACE = regex.compile(r"[\s\ufeff]*+")
# JSON that is merely cut off fails within this many characters of its end, unless it is inside a string.
_LONGEST_WORD = 16
_DECODER = json.JSONDecoder(strict=False)


def json_rows(path: Path, text: TextIO, known: Collection[str]) -> Iterator[Row | UserError]:
    """One value per line unless the first line is only part of one. Only then can reading go on after an error."""
    ids = headers_for(known, *ID_COLUMNS)
    spans_lines = _spans_lines(text.read(CHUNK_BYTES))
    text.seek(0)
    if spans_lines:
        yield from _Document(path, ids, "", 1, text).rows()
        return
    for number, line in enumerate(bounded_lines(path, text), 1):
        try:
            yield from _Document(path, ids, line.rstrip(), number).rows()
        except UserError as error:
            yield error


def _spans_lines(start: str) -> bool:
    first, _, rest = start.lstrip().partition("\n")
    goes_on = first.rstrip().endswith(",") and rest[:1] not in ("", "{")
    return first.startswith("[") or first.rstrip() == "{" or goes_on


class _Document:
    """Reads ahead only as far as the current value needs, so an array of any length takes little memory."""

    def __init__(self, path: Path, ids: set[str], text: str, line: int, rest: TextIO | None = None) -> None:
        self._path, self._text, self._line, self._rest = path, text, line, rest
        self._ids, self._at = ids, 0

    def rows(self) -> Iterator[Row | UserError]:
        while first := self._peek():
            where = f"{self._path}, line {self._line}"
            if first != "[":
                yield self._row(where)
                continue
            self._advance(self._at + 1)
            index = 0
            while (following := self._peek()) != "]":
                if index and following != ",":
                    raise self._invalid("Expecting ',' or ']'", self._at)
                self._advance(self._at + bool(index))
                self._peek()
                index += 1
                yield self._row(f"{where}, item {index}")
            self._advance(self._at + 1)

    def _row(self, where: str) -> Row | UserError:
        value, end = self._value()
        written = self._text[self._at : end]
        self._advance(end)
        if not isinstance(value, dict):
            return UserError(f"{where}: expected a JSON object, found {written[:40]}.")
        if floats := [name for name, cell in value.items() if type(cell) is float and column_name(name) in self._ids]:
            # An unquoted id such as 1.10 or 1e5 stays as written. Only 12.0 is 12.
            verbatim = json.loads(written, strict=False, parse_float=str)
            value |= {name: verbatim[name].removesuffix(".0") for name in floats if isinstance(verbatim[name], str)}
        return encoding_error(where, written) or Row(where, {column_name(n): cell for n, cell in value.items()})

    def _value(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cause, at = error.msg.removesuffix(" at"), error.pos
            except RecursionError:
                raise too_deep(f"{self._path}, line {self._line}: the JSON") from None
            except ValueError:
                raise self._invalid("A number with thousands of digits", self._at) from None
            cut_off = cause.startswith("Unterminated") or at >= len(self._text) - _LONGEST_WORD
            if not (cut_off and self._read_on()):
                raise self._invalid(cause, at)

    def _invalid(self, cause: str, at: int) -> UserError:
        line, column = self._line + self._text.count("\n", self._at, at), at - self._text.rfind("\n", 0, at)
        return UserError(
            f"{self._path}, line {line}: not valid JSON ({cause} at column {column}). Mend or remove the line."
        )

    def _peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_on(self) -> bool:
        """Growing by a factor keeps the repeated parsing of one long value linear."""
        held = len(self._text) - self._at
        check_record(f"{self._path}, line {self._line}", held)
        wanted = max(min(3 * held, scaled(MAX_RECORD_BYTES) + 1 - held), CHUNK_BYTES)
        if more := self._rest and self._rest.read(wanted):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
