"""Puts reasons into words. A number of tries is always that of all the family's rollouts, as in the report's grid."""

import math
from collections import Counter
from collections.abc import Sequence

from cot_analyzer.featurize.counting import AnswerCounts, FamilyCount
from cot_analyzer.featurize.declaration import ROBUST
from cot_analyzer.featurize.extract import FEATURES
from cot_analyzer.verdict.reasons import AnswerGiven, FamiliesKeep, FamilyLoses, Reason, TraceSign
from cot_analyzer.verdict.witness import Witness

SEPARATOR = "; "
MAX_QUOTED_CHARS = 60
MAX_SENTENCE_CHARS = 160
MAX_NAMED_FAMILIES = 6
MAX_EDITS = 3
# A single variant is blamed if it has so many of its family's losses, and this share of them.
MIN_OWN_LOSSES = 3
MIN_OWN_SHARE = 0.75
_WHAT_IT_DOES = {
    "distract": "adding irrelevant information",
    "typos": "misspelling some words",
    "rename": "changing names or letters",
    "reorder": "changing the order of the sentences",
    "notation": "writing a formula another way",
    "options": "shuffling the options",
    "rephrase": "rewording the problem",
    "domain": "moving the problem to another setting",
    "translate": "translating the problem",
}


def in_words(reason: Reason) -> str:
    match reason:
        case Witness():
            return _witness(reason)
        case FamilyLoses(family):
            return _loses(family)
        case FamiliesKeep():
            return _keep(reason)
        case AnswerGiven(counts):
            return _given(counts) if counts.is_solved else _unsolved(counts)
        case TraceSign():
            return _sign(reason)


def p_value(value: float) -> str:
    """A p-value in two digits, and never with an exponent."""
    return f"{value:.{max(1 - math.floor(math.log10(value)), 2)}f}"


def _witness(witness: Witness) -> str:
    with_it, without = witness.variant_answers, witness.original_answers
    lost, kept = len(with_it) - with_it.count(witness.answer), without.count(witness.answer)
    instead = "no answer" if witness.instead is None else _quoted(witness.instead)
    most, *rest = (count for given, count in Counter(with_it).most_common() if given != witness.answer)
    if not rest:
        often = "always"
    elif most > rest[0]:
        often = "most often"
    else:
        often = "for instance"
    words = (
        f"witness ({_quoted(witness.family)}): {_change(witness)} lost the answer in {lost} of {len(with_it)} fresh "
        f"tries, {often} for {instead}, while the original gave {_quoted(witness.answer)} in {kept} of {len(without)} "
        f"(p = {p_value(witness.p_value)})"
    )
    if witness.departure is None:
        return words
    step = _quoted(witness.departure.text, MAX_SENTENCE_CHARS)
    return f"{words}, and the reasoning likely departs at step {witness.departure.number}: “{step}”"


def _change(witness: Witness) -> str:
    if not 0 < len(witness.edits) <= MAX_EDITS:
        return f"asking “{_quoted(witness.text, MAX_SENTENCE_CHARS)}”"
    changes = []
    for edit in witness.edits:
        old, new = (_quoted(words, MAX_SENTENCE_CHARS) for words in edit)
        if old and new:
            changes.append(f"writing “{new}” for “{old}”")
        elif new:
            changes.append(f"adding “{new}”")
        else:
            changes.append(f"dropping “{old}”")
    return " and ".join(changes)


def _loses(family: FamilyCount) -> str:
    name = _quoted(family.name)
    subject = f"{_WHAT_IT_DOES[name]} ({name})" if name in _WHAT_IT_DOES else f"the perturbation “{name}”"
    if not family.changed:
        return f"{subject} left no answer in {_of_tries(family.lost, family)}{_unfinished(family)}"
    if family.unanswered:
        how = f"{family.changed} gave another, {family.unanswered} gave none"
        return f"{subject} lost the answer in {_of_tries(family.lost, family)}: {how}{_unfinished(family)}"
    return (
        f"{subject} changed the answer in {_of_tries(family.lost, family)}{_unfinished(family)}{_one_variant(family)}"
    )


def _one_variant(family: FamilyCount) -> str:
    """Says if a single variant does most of the harm, which a family's rate would hide."""
    losses = [lost for _, lost in family.samples]
    if len(losses) < 2 or sum(losses) != family.lost or max(losses) < max(MIN_OWN_LOSSES, MIN_OWN_SHARE * family.lost):
        return ""
    return f", {'all' if max(losses) == family.lost else max(losses)} of them on a single variant"


def _keep(reason: FamiliesKeep) -> str:
    together, under = reason.together, f"under {_listed(reason.names)}"
    if not reason.names:
        return "no rewording of the problem was tried"
    if not together.votes:
        return f"no try {under} got as far as an answer{_unfinished(together)}"
    if reason.others:
        return f"{under}, it held in {_of_tries(together.kept, together)}{_unfinished(together)}"
    return f"the answer held in {_of_tries(together.kept, together)} {under}{_unfinished(together)}"


def _given(counts: AnswerCounts) -> str:
    voters, answer = counts.voters, _quoted(counts.answer or "")
    subject = "the original" if counts.original else "there is no original, and the variants"
    if voters.rollouts == 1:
        return f"{subject} gave {answer} in a single try{_unfinished(voters)}"
    if voters.kept == voters.rollouts:
        every = "both" if voters.kept == 2 else f"all {voters.kept}"
        return f"{subject} gave {answer} {every} times{_unfinished(voters)}"
    return f"{subject} gave {answer} in {_of_tries(voters.kept, voters)}{_unfinished(voters)}"


def _unsolved(counts: AnswerCounts) -> str:
    voters = counts.voters
    subject = "the original" if counts.original else "the variants"
    if not voters.kept:
        return f"{subject} gave no answer in {_tries(voters.rollouts)}{_unfinished(voters)}"
    answer, often = _quoted(counts.answer or ""), _of_tries(voters.kept, voters)
    tie = ", and another answer as often" if counts.tied else ", which is under half, and no other answer more often"
    return f"there is no answer to keep: {subject} gave {answer} in {often}{tie}{_unfinished(voters)}"


def _sign(sign: TraceSign) -> str:
    feature = FEATURES[sign.feature]
    text = feature.describe(sign.value, {}, sign.has_original)
    if "{" in feature.says:  # The text holds the value.
        text += ", more" if sign.higher else ", less"
    else:
        text += " is higher" if sign.higher else " is lower"
    text += " than usual"
    if feature.per_llm:
        text += " for this LLM" if sign.known else " for LLMs of its kind"
    side = "robust" if sign.points_to == ROBUST else "spurious"
    return f"{text} (points to {side})"


def _of_tries(part: int, family: FamilyCount) -> str:
    return f"{part} of {_tries(family.rollouts)}"


def _tries(count: int) -> str:
    return "1 try" if count == 1 else f"{count} tries"


def _unfinished(family: FamilyCount) -> str:
    """What a reader must know of the tries that did not finish."""
    forced = family.forced_kept + family.forced_lost
    causes = {
        "cut off and forced to answer": forced,
        "cut off with only a guess": family.guessed,
        "cut off or empty": family.silent - family.guessed,
    }
    notes = [f"{count} {'was' if count == 1 else 'were'} {what}" for what, count in causes.items() if count]
    return f" ({', '.join(notes)})" if notes else ""


def _listed(names: Sequence[str]) -> str:
    if len(names) > MAX_NAMED_FAMILIES:
        return f"{len(names)} perturbations"
    quoted = [_quoted(name) for name in names]
    if len(quoted) < 2:
        return "".join(quoted)
    return f"{', '.join(quoted[:-1])} and {quoted[-1]}"


def _quoted(text: str, limit: int = MAX_QUOTED_CHARS) -> str:
    """A user's text on one short line, without what separates reasons."""
    line = " ".join(text.split()).replace(";", ",")
    return line if len(line) <= limit else f"{line[:limit]}…"
