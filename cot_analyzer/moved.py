"""Keeps modules importable under the paths that earlier releases gave them."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# From the old path to today's, within the package. A module that was split lists the homes of its other names too.
MOVED = {
    "engines.server": ("engines.servers.engine", "engines.servers.server", "engines.servers.kinds"),
    "engines.server_address": ("engines.servers.address",),
    "engines.server_reading": ("engines.servers.reading",),
    "storage.runs": ("storage.run.folder", "storage.run.record"),
}
_PREFIX = "cot_analyzer."


class OldPaths(MetaPathFinder, Loader):
    """An old path gives the very module of the new one, so that patching either has the same effect."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in MOVED:
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        first, *others = [import_module(_PREFIX + path) for path in MOVED[module.__name__.removeprefix(_PREFIX)]]

        def look_elsewhere(name: str) -> object:
            for other in others:
                if hasattr(other, name) and not name.startswith("_"):
                    return getattr(other, name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(first)["__getattr__"] = look_elsewhere
        sys.modules[module.__name__] = first
