"""The cases that a bundle is checked on."""

from cot_analyzer.codabench.packaging.check import CheckCase
from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.files import expand
from cot_analyzer.io.tables.rows import Row
from cot_analyzer.io.tables.skipping import BadRows
from cot_analyzer.io.tables.table import Sources
from cot_analyzer.records import DEFAULT_EFFORT

STAND_IN_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


_PROBLEMS = (
    "Mia packs 6 boxes with 4 candles in each. How many candles does she pack?",
    "Let $n$ be the integer with $3n + 2 = 17$. Find $n$.",
)


def cases_to_check(cases: Sources | None, labels: Sources | None, llm: str | None) -> list[CheckCase]:
    """The table's cases, or without one two problems for a small LLM. `llm` replaces their LLMs."""
    if cases is None:
        return [CheckCase(llm or STAND_IN_LLM, DEFAULT_EFFORT, problem) for problem in _PROBLEMS]
    known = {}
    if labels is not None:
        known = {row.word("id"): row.flag("is_robust") for row in _rows(labels)}
    return [_case(row, known, llm) for row in _rows(cases)]


def _rows(source: Sources) -> list[Row]:
    bad = BadRows()
    rows = [row for item in expand(source) for row in bad.rows(item, ("id", *CheckCase._fields))]
    bad.report(anything_read=bool(rows))
    if not rows:
        raise UserError(f"{source} is empty: it has no rows.")
    return rows


def _case(row: Row, labels: dict[str | None, bool | None], llm: str | None) -> CheckCase:
    model_id, problem = llm or row.word("model_id"), row.text("problem")
    if not model_id or not problem:
        raise row.missing("problem" if model_id else "model_id", "Each case needs `model_id` and `problem`.")
    label = labels.get(row.word("id")) if row.word("id") in labels else row.flag("is_robust")
    return CheckCase(model_id, row.word("reasoning_effort") or DEFAULT_EFFORT, problem, label)
