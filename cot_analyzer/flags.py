"""How a parameter of a public function, or a field of shared options, appears on the command line."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Flag:
    """Goes into the parameter's `Annotated`. `commands/adapter.py` makes the flag, with the parameter's default.

    `max_mb` becomes `--max-mb` unless it has other `names`, and a switch that is on by default becomes `--no-NAME`.
    `takes` is the type on the command line where Python accepts more, and `convert` makes the argument from that.
    The flags of `Table` apply to a parameter that `is_table`.
    """

    help: str
    _: KW_ONLY
    names: tuple[str, ...] = ()
    takes: Any = None
    convert: Callable[[Any], Any] | None = None
    positional: bool = False
    is_table: bool = False
    metavar: str | None = None
    min: float | None = None
    max: float | None = None
    panel: str | None = None

    def __repr__(self) -> str:
        """Keeps the signatures that `help()` prints short."""
        return repr(self.help)


@dataclass(frozen=True)
class FlagsOf:
    """Goes into the `Annotated` of a parameter that takes a dataclass. Each of its fields becomes a flag."""

    options: type
