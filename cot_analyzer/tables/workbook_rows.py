"""Rows from a spreadsheet's workbook."""

import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from cot_analyzer.errors import UserError
from cot_analyzer.tables.limits import check_unpacked
from cot_analyzer.tables.rows import HEADER_SEARCH_LINES, Row, column_names, header_index, known_names


def workbook_rows(path: Path, known: Collection[str]) -> Iterator[Row]:
    """Reads each sheet whose header has as many `known` names as any. The others hold notes or results."""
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
    matches = {name: known_names(sheets[name][index], known) for name, index in headers.items()}
    for name, index in headers.items():
        if matches[name] == max(matches.values()):
            where = f"{path}, sheet {name}, row"
            names = column_names([str(cell) for cell in sheets[name][index]], f"{where} {index + 1}")
            for number, cells in enumerate(sheets[name][index + 1 :], index + 2):
                yield Row(f"{where} {number}", {key: cell for key, cell in zip(names, cells, strict=True) if key})
