"""Collects the warnings that the package logs, for a page to repeat them."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Collector(logging.Handler):
    def __init__(self, fallback: logging.Handler | None) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._fallback = fallback
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and record.getMessage() not in self.messages:
            self.messages.append(record.getMessage())
        if self._fallback:
            self._fallback.handle(record)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Collects the warnings that are logged within the block.

    They still go where they went: Python prints a warning by itself only while a logger has no handler.
    """
    log = logging.getLogger("cot_analyzer")
    collector = _Collector(None if log.hasHandlers() else logging.lastResort)
    log.addHandler(collector)
    try:
        yield collector.messages
    finally:
        log.removeHandler(collector)
