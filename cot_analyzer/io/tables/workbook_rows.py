"""Rows from a spreadsheet's workbook."""

import logging
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.limits import check_unpacked
from cot_analyzer.io.tables.rows import HEADER_SEARCH_LINES, Row, column_names, header_index, headers_for, known_names

log = logging.getLogger(__name__)


def workbook_rows(path: Path, known: Collection[str]) -> Iterator[Row]:
    """Reads each sheet that has as many of the main columns as any. The others hold notes or results."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked(str(path), sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a whole workbook ({error}). If it is an archive, unpack it.") from error
    found = {name: header_index(rows[:HEADER_SEARCH_LINES], known) for name, rows in sheets.items()}
    headers = {name: index for name, index in found.items() if index is not None}
    main = headers_for(known, "text", "problem", "question", "is_robust") & set(known)
    titles = {name: sheets[name][index] for name, index in headers.items()}
    matches = {name: (known_names(cells, main), known_names(cells, known) > 0) for name, cells in titles.items()}
    for name, index in headers.items():
        if matches[name] < max(matches.values()):
            log.info("Skipped the sheet %s of %s, which lacks the main columns of another.", name, path)
            continue
        where = f"{path}, sheet {name}, row"
        names = column_names([str(cell) for cell in titles[name]], f"{where} {index + 1}")
        for number, cells in enumerate(sheets[name][index + 1 :], index + 2):
            yield Row(f"{where} {number}", {key: cell for key, cell in zip(names, cells, strict=True) if key})
