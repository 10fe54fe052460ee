"""Builds the report: judges and compares the cases, and draws each within the page's size."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cot_analyzer.analysis.judging import check_prior, judge_cases
from cot_analyzer.analysis.measuring import Measurer
from cot_analyzer.analysis.parallel import map_locally, processes_for, work_of
from cot_analyzer.comparison.cases import compare_cases
from cot_analyzer.errors import UserError
from cot_analyzer.io.classifiers import load_classifier
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import Cases, open_rated
from cot_analyzer.io.tables.table import PathLike, Source, Sources
from cot_analyzer.pages import budget
from cot_analyzer.pages.case import CasePage, CasePageInput, ShownLabel, case_page
from cot_analyzer.pages.comparison import comparison_bytes
from cot_analyzer.pages.document import document
from cot_analyzer.pages.warnings import collected_warnings
from cot_analyzer.records import CaseKey, Rollout, group_of
from cot_analyzer.training.case_tables import read_labels
from cot_analyzer.training.dataset import FeatureRow, LabelRow, join, problem_hashes
from cot_analyzer.training.fingerprints import Fingerprints
from cot_analyzer.verdict.classifier import Classifier
from cot_analyzer.verdict.verdicts import Verdict

MEGABYTE = 1_000_000


def build_report(
    rollouts: Sources,
    *,
    title: str,
    max_mb: float,
    model: PathLike | None,
    manifest: Source | None,
    prior: float,
    problems: Collection[str] | None,
    llm: str | None = None,
    labels: Sources | None = None,
    embedder: str | None = None,
    jobs: int | None = None,
) -> tuple[bytes, list[CasePage]]:
    """The page, and its cases. `problems` and `llm` keep only the cases with those ids."""
    check_prior(prior)
    classifier = load_classifier(model)
    measurer = Measurer.for_classifier(classifier, embedder, jobs, graded=labels is None)
    with collected_warnings() as warnings, open_rated(rollouts, manifest) as compared:
        # A verdict that is set against a label sees neither gold nor the rollouts that decided the label.
        cases = compared if labels is None else compared.probes()
        # All cases are matched, so that choosing a problem without a label is no mistake.
        labelled = {} if labels is None else _match(cases, read_labels(labels))
        if problems or llm:
            _keep(cases, set(problems or ()), llm)
            compared.infos = {key: compared.infos[key] for key in cases}
        verdicts = judge_cases(classifier, measurer, cases, prior)
        findings = compare_cases(compared, by_variant=False, measure=None, jobs=jobs)
        shown_labels = {key: _label(classifier, cases[key], *labelled[key]) for key in cases if key in labelled}
        room = int(max_mb * MEGABYTE) - comparison_bytes(findings)
        pages = _pages(cases, verdicts, shown_labels, room, jobs, measurer.graded)
    name = "the shipped classifier" if model is None else f"the classifier “{Path(model).resolve().name}”"
    return document(pages, title, name, prior, findings, warnings), pages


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
    cases: Cases,
    verdicts: Mapping[CaseKey, Verdict],
    labels: Mapping[CaseKey, ShownLabel],
    size: int,
    jobs: int | None,
    use_gold: bool,
) -> list[CasePage]:
    lengths = [[info.size for info in infos] for infos in cases.infos.values()]
    allowed = budget.allowances([budget.estimated_bytes(own) for own in lengths], size)
    orders = (
        CasePageInput(cases[key], verdicts[key], labels.get(key), own, use_gold)
        for key, own in zip(cases, allowed, strict=True)
    )
    processes = processes_for(sum(map(work_of, cases.infos.values())), len(cases), jobs)
    pages = []
    with progress("Drawing cases", len(cases)) as advance:
        for page in map_locally(case_page, orders, processes):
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
    hashes = problem_hashes(replace(row, group=group_of(rollouts)))
    trained_on = classifier.training.get("problems", ())
    return ShownLabel(
        is_robust=bool(label.is_robust),
        seen=any(each in trained_on for each in hashes),
        leaky=Fingerprints.of(rollouts).overlap(label.fingerprints),
    )
