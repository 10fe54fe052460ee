"""The entry point. It sets up the signals before the slow imports, so that none ends in a traceback."""

import signal
import sys

INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    # A scheduler's polite kill then saves what is pending, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from cot_analyzer.cli import main as cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        # The work is over. A signal during Python's own clean-up would be printed as an ignored exception.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)


if __name__ == "__main__":
    main()
