"""A probability, its reasons and its caveats, for one case."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from cot_analyzer.featurize.extract import GROUP_OF
from cot_analyzer.featurize.measurement import Measurement
from cot_analyzer.records import CaseKey
from cot_analyzer.verdict.classifier import Assessment, Classifier
from cot_analyzer.verdict.inputs import WHOLE_LENGTH, feature_matrix, is_cut_off, reference_key
from cot_analyzer.verdict.reasons import Influence, Reason, from_counts, from_traces
from cot_analyzer.verdict.witness import Witness
from cot_analyzer.verdict.wording import SEPARATOR, in_words

CASES_AT_ONCE = 500
OUT_OF_RANGE_RELIANCE = 0.7
ROBUST_FROM = 0.7
SPURIOUS_UP_TO = 0.3
VERDICTS = ("robust", "unsure", "spurious", "unsolved")


class Verdict(NamedTuple):
    """The judgement of one case. All but `records` are columns of `score`. `reasons` is `records` in words."""

    p_robust: float
    is_robust: bool
    reasons: str
    evidence: str
    verdict: str = "unsure"
    answer: str | None = None
    n_rollouts: int = 0
    worst_family: str | None = None
    witness: str | None = None
    records: Sequence[Reason] = ()

    @property
    def confirmed(self) -> Witness | None:
        """All that is known of the `witness`."""
        return next((reason for reason in self.records if isinstance(reason, Witness)), None)

    def is_sure(self, sure_at: float) -> bool:
        return self.verdict != "unsolved" and max(self.p_robust, 1 - self.p_robust) >= sure_at

    def with_witness(self, witness: Witness | None) -> "Verdict":
        """The verdict with the witness as its first reason.

        The probability stays, since the witness was chosen for its failures. An unsolved case has none.
        """
        if witness is None or self.verdict == "unsolved":
            return self
        reasons = in_words(witness) + SEPARATOR + self.reasons
        return self._replace(witness=witness.text, reasons=reasons, records=[witness, *self.records])


def count_verdicts(words: Iterable[str]) -> str:
    """Counts verdicts in words, as in "3 robust, 1 unsure"."""
    found = Counter(words)
    return ", ".join(f"{found[word]} {word}" for word in VERDICTS if found[word])


def judge_all(model: Classifier, measured: Mapping[CaseKey, Measurement], prior: float = 0.5) -> list[Verdict]:
    """Judges each case. No case affects another."""
    verdicts: list[Verdict] = []
    cases = ((reference_key(key), each) for key, each in measured.items())
    while batch := list(islice(cases, CASES_AT_ONCE)):
        by_row: dict[int, Verdict] = {}
        for own, rows in model.route(feature_matrix([each.values for _, each in batch])):
            judged = _judge_batch(own, [batch[row][0] for row in rows], [batch[row][1] for row in rows], prior)
            by_row.update(zip(rows, judged, strict=True))
        verdicts += [by_row[row] for row in range(len(batch))]
    return verdicts


def _judge_batch(model: Classifier, llms: list[str], cases: list[Measurement], prior: float) -> Iterator[Verdict]:
    values = feature_matrix([each.values for each in cases])
    found = model.assess(values, llms, [each.counts for each in cases])
    knows = model.knows(values, llms).tolist()
    cut_off = is_cut_off(values)
    for row, p_robust in enumerate(found.probability(prior).tolist()):
        counts, known, unsolved = cases[row].counts, knows[row], bool(found.unsolved[row])
        records = from_counts(counts)
        if not unsolved:
            influences = _influences(model, found, row, p_robust)
            if cut_off[row]:
                # The estimate mostly tells the trees how deep the cap was, which is no reason.
                influences = [each for each in influences if each.feature != WHOLE_LENGTH]
            records += from_traces(influences, cases[row].values, known, bool(counts.original))
        yield Verdict(
            p_robust=p_robust,
            is_robust=not unsolved and p_robust >= 0.5,
            reasons=SEPARATOR.join(map(in_words, records)),
            evidence="; ".join([cases[row].evidence, *_caveats(model, llms[row], known, cases[row], found, row)]),
            verdict="unsolved" if unsolved else _word(p_robust),
            answer=counts.answer,
            n_rollouts=counts.rollouts,
            worst_family=counts.worst.name if counts.worst and counts.is_solved else None,
            records=records,
        )


def _word(p_robust: float) -> str:
    if p_robust >= ROBUST_FROM:
        return "robust"
    return "spurious" if p_robust <= SPURIOUS_UP_TO else "unsure"


def _influences(model: Classifier, found: Assessment, row: int, p_robust: float) -> list[Influence]:
    columns = zip(model.inputs, found.contributions[row].tolist(), found.deviations[row].tolist(), strict=True)
    return [
        Influence(spec.feature, log_odds * p_robust * (1 - p_robust), deviation)
        for spec, log_odds, deviation in columns
    ]


def _caveats(model: Classifier, llm: str, known: bool, measured: Measurement, found: Assessment, row: int) -> list[str]:
    notes = []
    if measured.values["n_with_logprobs"] and "entropy" not in model.groups:
        notes.append("this classifier does not use logprobs")
    if llm not in model.references:
        notes.append("no reference values for this LLM, so its traces count for little")
    elif not known:
        notes.append("this LLM's reference values are for traces with more or less of its thinking, and are not used")
    elif llm in model.assumed:
        notes.append("reference values for this LLM are assumed, not measured")
    distant = found.reliance[row] < OUT_OF_RANGE_RELIANCE
    groups = dict.fromkeys(GROUP_OF[spec.feature] for spec, far in zip(model.inputs, distant, strict=True) if far)
    if groups:
        notes.append(f"outside the training range, and relied on less: {', '.join(groups)}")
    return notes
