"""Whether replays help to choose the variant that becomes a witness. Usage: python models/guidance_study.py RUN

It samples SmolLM2-360M until sure, in the folder RUN, on one spurious problem each of some templates of our corpus.
Each spurious case is then confirmed again with its candidates in other orders. The same fresh samples serve all.
"""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import polars as pl
from transformers import AutoTokenizer

import cot_analyzer
from cot_analyzer.engines.base import Engine, Generation
from cot_analyzer.io.rollouts import read_cases
from cot_analyzer.perturbations.problem import Problem
from cot_analyzer.records import CONFIRM, PROBE, Rollout, Slot, Variant
from cot_analyzer.runs.engine_choice import start_engine
from cot_analyzer.runs.variants import make_variants
from cot_analyzer.sampling.confirmation import next_samples, witness_candidates
from cot_analyzer.sampling.loop import generate_all
from cot_analyzer.sampling.plan import Job, variants_needed
from cot_analyzer.sampling.replay import replay_request
from cot_analyzer.traces.case import Case
from cot_analyzer.traces.tally import tally_with_gold
from cot_analyzer.verdict.witness import find_witness

LLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
DATA = Path(__file__).parent.parent / "data"
TEMPLATES = 16
RECIPE = cot_analyzer.load_recipe("cpu").override({"probes": {"until_sure": 30, "force_at": []}}, "the study")


def chosen_problems() -> pl.DataFrame:
    spurious = (
        pl.read_csv(DATA / "labels.csv").filter(is_robust=False).unique("group", keep="first", maintain_order=True)
    )
    asked = pl.read_parquet(DATA / "rollouts.parquet").filter(perturbation="original").select("problem_id", "problem")
    return spurious.select("problem_id").head(TEMPLATES).join(asked.unique(), "problem_id", maintain_order="left")


def logprobs_under(engine: Engine, trace: Rollout, variants: Sequence[Variant]) -> dict[Variant, float]:
    results = generate_all(engine, (replay_request(trace, variant.text, RECIPE, {}) for variant in variants))
    read = {variants[index]: result.logprobs for index, result in results if isinstance(result, Generation)}
    return {variant: float(logprobs.sum()) for variant, logprobs in read.items() if logprobs is not None}


def confirm(
    engine: Engine, probes: list[Rollout], order: Sequence[Variant], known: dict[Slot, Rollout]
) -> list[Rollout]:
    """The fresh samples that this order takes. What `known` lacks is sampled, and added to it."""
    made: list[Rollout] = []
    case = Case(probes)
    while wanted := next_samples(tally_with_gold(probes + made, None), Variant(case.problem or ""), order):
        jobs = [Job(case.key, variant, sample, CONFIRM) for variant, sample in wanted]
        new = [job for job in jobs if job.slot not in known]
        for index, result in generate_all(engine, (job.request(RECIPE, 0) for job in new)):
            assert isinstance(result, Generation), result
            known[new[index].slot] = new[index].rollout(result, None, None)
        made += [known[job.slot] for job in jobs]
    return made


def main(folder: Path) -> None:
    cot_analyzer.rollout(chosen_problems(), folder, llm=LLM, engine="transformers", recipe=RECIPE)
    spurious = cot_analyzer.score(folder).filter(verdict="spurious")["problem_id"].to_list()
    tokenizer, rows = AutoTokenizer.from_pretrained(LLM), []
    with closing(start_engine("transformers", LLM, RECIPE, cot_analyzer.ServerOptions())) as engine:
        for key, rollouts in read_cases(folder, None).items():
            if key.problem_id not in spurious:
                continue
            probes = [rollout for rollout in rollouts if rollout.role == PROBE]
            case, known = Case(probes), {rollout.slot: rollout for rollout in rollouts if rollout.role == CONFIRM}
            tally = tally_with_gold(probes, None)
            problem = Problem(key.problem_id, case.problem or "")
            by_probes = witness_candidates(
                tally, make_variants(problem, variants_needed(problem, RECIPE), RECIPE, 0, {})
            )
            read = logprobs_under(engine, case.originals[0].rollout, by_probes)
            by_replay = sorted(by_probes, key=read.__getitem__)
            orders = {
                "probes": by_probes,
                "replays": by_replay,
                "probes, then replays": witness_candidates(tally, by_replay),
            }
            for name, order in orders.items():
                fresh = confirm(engine, probes, order, known)
                tokens = [sum(len(tokenizer.encode(r.text)) + 1 for r in part) for part in (probes, fresh)]
                rows.append((name, find_witness(tally_with_gold(probes + fresh, None)) is not None, *tokens))
    table = pl.DataFrame(rows, ["candidates by", "witnesses", "probing", "confirming"], orient="row")
    totals = table.group_by("candidates by", maintain_order=True).sum()
    print(f"Decoded tokens in {len(spurious)} spurious cases of {TEMPLATES}:")
    print(totals.with_columns(per_witness=(pl.col("probing") + pl.col("confirming")) // pl.col("witnesses")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
