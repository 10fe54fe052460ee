"""The entry point. It sets up the signals before the slow imports, so that none ends in a traceback."""

import signal
import sys
import threading
from typing import Any

INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    # A scheduler's polite kill then saves what is pending, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.unraisablehook = _repeat_lost_signal
    try:
        from cot_analyzer.commands import main as cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        # The work is over. A signal during Python's own clean-up would be printed as an ignored exception.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)


def _repeat_lost_signal(unraisable: Any) -> None:
    """Sends a signal again that was lost.

    A signal that arrives within a `__del__` would be printed and then ignored.
    """
    if unraisable.exc_type in (KeyboardInterrupt, SystemExit):
        number = signal.SIGINT if unraisable.exc_type is KeyboardInterrupt else signal.SIGTERM
        threading.Timer(0.01, signal.raise_signal, [number]).start()
    else:
        sys.__unraisablehook__(unraisable)


if __name__ == "__main__":
    main()
