"""Objects set aside in a temporary file, so that memory does not grow with the input."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Any

from cot_analyzer.errors import UserError

IN_MEMORY_BYTES = 16 * 2**20


class Spool:
    """Pickles in a nameless file. Only this process writes it, so they are safe, and a kill leaves nothing."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0

    def put(self, item: object) -> int:
        """Stores an item, and returns the place from which `get` reads it back."""
        place = self._end
        try:
            self._file.seek(place)
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise UserError(
                f"Cannot set rollouts aside in {gettempdir()}: {error.strerror}. "
                "Free some space, or point TMPDIR to a disk with room for the decompressed input."
            ) from error
        self._end = self._file.tell()
        return place

    def get(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)


@contextmanager
def open_spool() -> Iterator[Spool]:
    file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
    try:
        yield Spool(file)
    finally:
        # On a full disk, closing tries the failed write again.
        with suppress(OSError):
            file.close()
