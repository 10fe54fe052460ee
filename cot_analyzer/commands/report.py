"""`report` and `show`: rollouts to one HTML page."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import polars as pl

from cot_analyzer.analysis.judging import judge_cases, verdict_frame
from cot_analyzer.analysis.measuring import MIN_PARALLEL_WORK, ROLLOUT_WORK, measure_cases, needs_of
from cot_analyzer.analysis.parallel import local_cores, map_locally
from cot_analyzer.comparison.cases import compare_cases
from cot_analyzer.errors import UserError
from cot_analyzer.io.origins import recipes_of
from cot_analyzer.io.outputs import check_outputs, reusable
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import Cases, open_rated
from cot_analyzer.io.tables.atomic import replacing
from cot_analyzer.io.tables.files import PathLike, Source, Sources
from cot_analyzer.pages import budget
from cot_analyzer.pages.case import CasePage, Order, ShownLabel, case_page
from cot_analyzer.pages.comparison import comparison_bytes
from cot_analyzer.pages.document import Inline, document
from cot_analyzer.pages.warnings import collected_warnings
from cot_analyzer.records import CaseKey, Rollout
from cot_analyzer.runs.settings import resolve_model
from cot_analyzer.training.case_tables import fingerprints_of, read_labels
from cot_analyzer.training.dataset import FeatureRow, LabelRow, join, problem_marks, share_rollouts
from cot_analyzer.verdict.classifier import Classifier
from cot_analyzer.verdict.judge import Verdict, tally_of

log = logging.getLogger(__name__)

ENDINGS = (".html", ".htm")
MEGABYTE = 1_000_000
# A notebook keeps what it shows in its own file.
INLINE_MB = 2


def report(
    rollouts: Sources,
    out: PathLike,
    *,
    model: PathLike | None = None,
    manifest: Source | None = None,
    labels: Sources | None = None,
    prior: float = 0.5,
    embedder: str | None = None,
    problems: Collection[str] | None = None,
    title: str = "Robustness report",
    max_mb: float = 20,
    jobs: int | None = None,
) -> pl.DataFrame:
    """Writes a self-contained page to `out`, and returns the verdicts with the columns of `score`.

    `problems` keeps only the cases with those ids. Traces are shortened to keep the page within `max_mb` megabytes.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `p_robust`, `is_robust`, `reasons`, `evidence`, `verdict`,
    `answer`, `n_rollouts`, `worst_family`, `witness`.
    """
    rollouts, labels, path = reusable(rollouts), reusable(labels), Path(out)
    _check_output(path)
    check_outputs([path], rollouts, [labels, manifest], [model])
    if not 0 < max_mb < math.inf:
        raise UserError(f"--max-mb is {max_mb}; give the page's size in megabytes, above 0.")
    page, pages = _build(rollouts, model, manifest, labels, prior, embedder, problems, title, max_mb, jobs)
    with replacing(path) as draft:
        draft.write_bytes(page)
    _tell(path, pages, len(page) / MEGABYTE, max_mb)
    return verdict_frame({each.key: each.verdict for each in pages})


def show(
    rollouts: Sources,
    problem_id: str | None = None,
    *,
    llm: str | None = None,
    model: PathLike | None = None,
    manifest: Source | None = None,
    prior: float = 0.5,
    height: int = 900,
) -> Inline:
    """A case as the report has it, for a notebook to display in a frame of `height` pixels.

    It opens on the least robust of the cases with that `problem_id` and whose `model_id` is `llm`, and can step to
    the others.
    """
    problems = None if problem_id is None else [str(problem_id)]
    page, _ = _build(rollouts, model, manifest, None, prior, None, problems, "Cases", INLINE_MB, None, llm)
    return Inline(page.decode(), height)


def _build(
    rollouts: Sources,
    model: PathLike | None,
    manifest: Source | None,
    labels: Sources | None,
    prior: float,
    embedder: str | None,
    problems: Collection[str] | None,
    title: str,
    max_mb: float,
    jobs: int | None,
    llm: str | None = None,
) -> tuple[bytes, list[CasePage]]:
    if not 0 < prior < 1:
        raise UserError(f"--prior is {prior}; it must lie between 0 and 1.")
    classifier = resolve_model(model)
    with collected_warnings() as warnings, open_rated(rollouts, manifest) as (compared, probes):
        cases = probes()
        # All cases are matched, so that choosing a problem without a label is no mistake.
        labelled = {} if labels is None else _match(cases, read_labels(labels))
        if problems or llm:
            _keep(cases, {problems} if isinstance(problems, str) else set(problems or ()), llm)
            compared.infos = {key: compared.infos[key] for key in cases}
        recipes_of(cases.infos)  # For its warning of logprobs that are not raw.
        measured = measure_cases(cases, *needs_of([classifier], embedder), jobs)
        verdicts = judge_cases(classifier, cases, measured, prior)
        findings = compare_cases(compared, by_variant=False, measure=None, jobs=jobs)
        marks = {key: _label(classifier, cases[key], *labelled[key]) for key in cases if key in labelled}
        room = int(max_mb * MEGABYTE) - comparison_bytes(findings)
        pages = _pages(cases, verdicts, marks, room, jobs)
    name = "the shipped classifier" if model is None else f"the classifier “{Path(model).resolve().name}”"
    return document(pages, title, name, prior, findings, warnings), pages


def _check_output(path: Path) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give --out a file, such as {path / 'report.html'}.")
    if path.suffix.lower() not in ENDINGS:
        raise UserError(f"Cannot write a report to {path}. Give a file that ends in .html.")
    blocker = next((parent for parent in path.parents if parent.is_file()), None)
    if blocker:
        raise UserError(f"Cannot write {path}: {blocker} is a file, not a folder. Choose another --out.")


def _keep(cases: Cases, problems: set[str], llm: str | None) -> None:
    known = sorted({key.model_id for key in cases})
    if llm and llm not in known:
        raise UserError(f"No case has the model_id {llm}. There are: {', '.join(known)}.")
    keys = [key for key in cases if llm in (None, key.model_id)]
    unknown = problems - {key.problem_id for key in keys}
    if unknown:
        example = keys[0].problem_id
        raise UserError(f"No case has the problem_id {min(unknown)}. --problem takes an id such as {example}.")
    cases.infos = {key: cases.infos[key] for key in keys if not problems or key.problem_id in problems}


def _pages(
    cases: Cases, verdicts: Mapping[CaseKey, Verdict], labels: Mapping[CaseKey, ShownLabel], size: int, jobs: int | None
) -> list[CasePage]:
    lengths = [[info.size for info in infos] for infos in cases.infos.values()]
    allowed = budget.allowances([budget.need(own) for own in lengths], size)
    orders = (Order(cases[key], verdicts[key], labels.get(key), own) for key, own in zip(cases, allowed, strict=True))
    work = sum(length + ROLLOUT_WORK for own in lengths for length in own)
    cores = min(jobs or (local_cores() if work >= MIN_PARALLEL_WORK else 1), len(cases))
    pages = []
    with progress("Drawing cases", len(cases)) as advance:
        for page in map_locally(case_page, orders, cores):
            pages.append(page)
            advance(1)
    return pages


def _match(cases: Cases, labels: Sequence[LabelRow]) -> dict[CaseKey, tuple[FeatureRow, LabelRow]]:
    rows = [
        FeatureRow(key, {}, next((info.problem for info in infos if info.problem), None))
        for key, infos in cases.infos.items()
    ]
    return {row.key: (row, label) for row, label in join(rows, labels)}


def _label(classifier: Classifier, rollouts: Sequence[Rollout], row: FeatureRow, label: LabelRow) -> ShownLabel:
    group = next((rollout.group for rollout in rollouts if rollout.group), None)
    marks = problem_marks(FeatureRow(row.key, {}, row.problem_hash, group))
    trained_on = classifier.training.get("problems", ())
    return ShownLabel(
        is_robust=bool(label.is_robust),
        seen=any(mark in trained_on for mark in marks),
        leaky=share_rollouts(fingerprints_of(rollouts), label.fingerprints | label.texts),
    )


def _tell(path: Path, pages: Sequence[CasePage], size: float, max_mb: float) -> None:
    tally = tally_of(page.verdict.verdict for page in pages)
    log.info("Wrote %s (%.2f MB): %s. Open it in a browser.", path, size, tally)
    shortened = sum(page.shortened for page in pages)
    if shortened:
        log.info("Traces are shortened in %d of the cases. For more, raise --max-mb or choose a --problem.", shortened)
    if size > max_mb:
        log.warning("The page is over --max-mb %g even without traces. Report fewer cases at a time.", max_mb)
