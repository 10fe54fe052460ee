"""Rows from a spreadsheet's workbook."""

import logging
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.limits import check_unpacked
from cot_analyzer.io.tables.rows import HEADER_SEARCH_LINES, Row, column_names, count_known, header_index, headers_for

log = logging.getLogger(__name__)


def workbook_rows(path: Path, known: Collection[str]) -> Iterator[Row]:
    """Reads each sheet that has as many of the main columns as any. The others hold notes or results."""
    sheets = _read_sheets(path)
    main_columns = headers_for(known, "text", "problem", "question", "is_robust") & set(known)
    header_rows = {}
    scores = {}
    for name, rows in sheets.items():
        index = header_index(rows[:HEADER_SEARCH_LINES], known)
        if index is not None:
            header_rows[name] = index
            scores[name] = (count_known(rows[index], main_columns), count_known(rows[index], known) > 0)
    for name, index in header_rows.items():
        if scores[name] < max(scores.values()):
            log.info("Skipped the sheet %s of %s, which lacks the main columns of another.", name, path)
            continue
        header, *body = sheets[name][index:]
        where = f"{path}, sheet {name}, row"
        names = column_names([str(cell) for cell in header], f"{where} {index + 1}")
        for number, cells in enumerate(body, index + 2):
            yield Row(f"{where} {number}", {key: cell for key, cell in zip(names, cells, strict=True) if key})


def _read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked(str(path), sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            return {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a whole workbook ({error}). If it is an archive, unpack it.") from error
