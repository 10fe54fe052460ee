"""Keeps modules, and the names in them, importable under the paths that earlier releases gave them."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

# From an old path within the package to the module that answers to it today, and then the homes of names that left it.
MOVED = {
    "api.cases": ("api.cases", "workflows.measuring"),
    "api.comparing": ("api.comparing", "workflows.comparing"),
    "api.examples": ("workflows.examples",),
    "api.labelling": ("api.labelling", "workflows.splitting"),
    "api.measuring": ("workflows.measuring",),
    "api.notes": ("workflows.notes",),
    "api.parallel": ("workflows.parallel",),
    "api.parsing": ("api.parsing", "workflows.parsing"),
    "api.planning": ("workflows.planning",),
    "api.progress": ("workflows.progress",),
    "api.rescoring": ("api.rescoring", "workflows.rescoring"),
    "api.runs": ("api.runs", "workflows.running"),
    "api.scoring": ("api.scoring", "workflows.judging"),
    "api.settings": ("workflows.settings",),
    "api.tally": ("workflows.tally",),
    "api.training": ("api.training", "workflows.training"),
    "api.variants": ("api.variants", "workflows.variants"),
    "api.voting": ("api.voting", "workflows.voting"),
    "cli.tables": ("cli.tables", "cli.decorator"),
    "engines.server": ("engines.servers.engine", "engines.servers.server", "engines.servers.kinds"),
    "engines.server_address": ("engines.servers.address",),
    "engines.server_reading": ("engines.servers.reading",),
    "engines.servers.completions": ("engines.servers.completions", "engines.replies"),
    "learning.assumptions": ("learning.references",),
    "learning.inputs": ("learning.inputs", "learning.format_one"),
    "learning.verdict": ("learning.verdict", "learning.reasons"),
    "pages.departure": ("traces.departure",),
    "pages.differences": ("pages.differences", "perturbations.changes"),
    "pages.lineup": ("pages.case_view",),
    "pages.text": ("pages.text", "terminal"),
    "storage.api_replies": ("sources.api_replies", "sources.joining"),
    "storage.atomic": ("tables.atomic",),
    "storage.csv_rows": ("tables.csv_rows",),
    "storage.files": ("tables.files", "tables.streams", "storage.outputs"),
    "storage.frame_rows": ("tables.frame_rows",),
    "storage.in_memory": ("tables.in_memory",),
    "storage.inspect_logs": ("sources.inspect_logs",),
    "storage.json_rows": ("tables.json_rows",),
    "storage.limits": ("tables.limits",),
    "storage.lm_eval_logs": ("sources.lm_eval_logs",),
    "storage.mapping": ("tables.mapping",),
    "storage.predictions": ("sources.predictions",),
    "storage.rollout_rows": ("sources.rollout_rows",),
    "storage.rows": ("tables.rows",),
    "storage.runs": ("storage.run.folder", "storage.run.record"),
    "storage.skipping": ("tables.skipping",),
    "storage.sources": ("sources.reading",),
    "storage.tables": ("tables.formats", "tables.rows"),
    "storage.vllm_outputs": ("sources.vllm_outputs",),
    "storage.writing": ("tables.writing",),
    "traces.arithmetic": ("traces.arithmetic", "traces.expressions"),
    "traces.values": ("traces.values", "traces.sameness"),
}
# By today's module: from an old name to today's.
RENAMED = {
    "codabench.check": {"Outcome": "ProcessResult"},
    "comparison.effects": {"Pair": "PairedDifference"},
    "dialects": {"Pair": "Markers"},
    "engines.decoding": {"Row": "BatchRow"},
    "engines.transcripts": {"Spelled": "TextToRead"},
    "learning.inputs": {"Input": "TreeInput"},
    "learning.references": {"with_assumed_references": "with_measured_references"},
    "pages.case": {"Label": "ShownLabel"},
    "pages.case_view": {"Entry": "RolloutView", "Lineup": "CaseView"},
    "perturbations.changes": {"Stretch": "Passage"},
    "storage.index": {"Card": "RolloutInfo"},
    "workflows.tally": {"Tally": "RunTally"},
}
_HOMES = {
    f"cot_analyzer.{old}": [f"cot_analyzer.{new}" for new in homes]
    for old, homes in ({name: (name,) for name in RENAMED} | MOVED).items()
}


class OldPaths(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _HOMES:
            return None
        spec = PathFinder.find_spec(name, path) if _HOMES[name][0] == name else None
        spec = spec or ModuleSpec(name, None)
        spec.loader = _Forwarder(spec.loader)
        return spec


class _Forwarder(Loader):
    """Loads a module under its old path.

    An old path gives the very module of the new one, so that patching either has the same effect.

    `own` loads a module that is still at its old path.
    """

    def __init__(self, own: Loader | None) -> None:
        self._own = own

    def exec_module(self, module: ModuleType) -> None:
        old_path = module.__name__
        first, *others = _HOMES[old_path]
        if self._own:
            self._own.exec_module(module)
        else:
            module = sys.modules[old_path] = import_module(first)

        def look_elsewhere(name: str) -> object:
            renamed = RENAMED.get(first.removeprefix("cot_analyzer."), {})
            if name in renamed:
                return getattr(module, renamed[name])
            for other in () if name.startswith("_") else map(import_module, others):
                if hasattr(other, name):
                    return getattr(other, name)
            raise AttributeError(f"module {old_path!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = look_elsewhere
