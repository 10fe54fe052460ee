"""Rows from JSON: objects one after another, on a line each or not, and arrays of them."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

import regex

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.limits import MAX_RECORD_BYTES, check_record, scaled, too_deep
from cot_analyzer.io.tables.rows import ID_COLUMNS, Row, column_name, headers_for
from cot_analyzer.io.tables.streams import CHUNK_BYTES, encoding_error

# Files joined with `cat` have a byte-order mark in the middle.
_NOT_SPACE = regex.compile(r"[^\s\ufeff]")
_NEXT_OBJECT = regex.compile(r"(?<=\n)\{")
# JSON that is merely cut off fails within this many characters of its end, unless it is inside a string.
_LONGEST_TOKEN = 16
_DECODER = json.JSONDecoder(strict=False)


class _Invalid(UserError):
    """The text is not JSON."""


def json_rows(path: Path, text: TextIO, known: Collection[str]) -> Iterator[Row | UserError]:
    """Reads JSON. After an invalid object it goes on at the next line that opens one, unless it is within an array."""
    cursor = _Cursor(path, text)
    ids = headers_for(known, *ID_COLUMNS)
    while first := cursor.skip_to(_NOT_SPACE):
        where = cursor.where
        if first == "[":
            yield from _items(cursor, where, ids)
            continue
        try:
            value, written = cursor.value()
            yield _row(where, value, written, ids)
        except _Invalid as error:
            yield error
            cursor.advance(1)
            cursor.skip_to(_NEXT_OBJECT)


def _items(cursor: "_Cursor", where: str, ids: set[str]) -> Iterator[Row | UserError]:
    cursor.advance(1)
    count = 0
    while (following := cursor.skip_to(_NOT_SPACE)) != "]":
        if count:
            if following != ",":
                raise cursor.invalid("Expecting ',' or ']'")
            cursor.advance(1)
            cursor.skip_to(_NOT_SPACE)
        count += 1
        value, written = cursor.value()
        yield _row(f"{where}, item {count}", value, written, ids)
    cursor.advance(1)


def _row(where: str, value: Any, written: str, ids: set[str]) -> Row | UserError:
    if not isinstance(value, dict):
        return UserError(f"{where}: expected a JSON object, found {written[:40]}.")
    float_ids = [name for name, cell in value.items() if type(cell) is float and column_name(name) in ids]
    if float_ids:
        # An unquoted id such as 1.10 or 1e5 stays as written. Only 12.0 is 12.
        verbatim = json.loads(written, strict=False, parse_float=str)
        for name in float_ids:
            if isinstance(verbatim[name], str):
                value[name] = verbatim[name].removesuffix(".0")
    error = encoding_error(where, written)
    if error:
        return error
    return Row(where, {column_name(name): cell for name, cell in value.items()})


class _Cursor:
    """A place in the text.

    It reads ahead only as far as the current value needs, so a long file takes little memory.
    """

    def __init__(self, path: Path, rest: TextIO) -> None:
        self._path = path
        self._rest = rest
        self._text = ""
        self._at = 0
        self._line = 1

    @property
    def where(self) -> str:
        return f"{self._path}, line {self._line}"

    def value(self) -> tuple[Any, str]:
        """The next value, and its text."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut_off = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _LONGEST_TOKEN
                if not (is_cut_off and self._read_more()):
                    line = self._line + self._text.count("\n", self._at, error.pos)
                    cause = error.msg.removesuffix(" at")
                    raise self.invalid(f"{cause} at column {error.colno} of line {line}") from None
            except RecursionError:
                raise too_deep(f"{self.where}: the JSON") from None
            except ValueError:
                raise self.invalid("A number with thousands of digits") from None
            else:
                return value, self.advance(end - self._at)

    def skip_to(self, pattern: regex.Pattern[str]) -> str:
        """Moves to the next match, and returns its character, or nothing at the end."""
        while not (found := pattern.search(self._text, self._at)):
            self.advance(max(len(self._text) - self._at - 1, 0))
            if not self._read_more():
                return ""
        self.advance(found.start() - self._at)
        return found[0]

    def advance(self, length: int) -> str:
        passed = self._text[self._at : self._at + length]
        self._line += passed.count("\n")
        self._at += length
        return passed

    def invalid(self, cause: str) -> UserError:
        return _Invalid(f"{self.where}: not valid JSON ({cause}). Mend or remove it.")

    def _read_more(self) -> bool:
        """Reads more text. Growing by a factor keeps the repeated parsing of one long value linear."""
        held = len(self._text) - self._at
        check_record(self.where, held)
        up_to_limit = scaled(MAX_RECORD_BYTES) + 1 - held
        more = self._rest.read(max(min(3 * held, up_to_limit), CHUNK_BYTES))
        if more:
            self._text = self._text[self._at :] + more
            self._at = 0
        return bool(more)
