"""One notion of the same answer, for grading and for votes."""

import tarfile
from collections import Counter
from itertools import pairwise

import polars as pl
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs_shared, record, trace

import cot_analyzer
from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.answers.grading import is_correct
from cot_analyzer.answers.respelling import RULES
from cot_analyzer.answers.sameness import answer_key
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.traces.trace import Trace

# Within a line all are the same, and no two lines are.
CLASSES = r"""
x+1 ; 1+x ; y = x + 1 ; f(x) = 1 + x ; \frac{2x+2}{2}
x+2
(x+1)^2 ; x^2+2x+1 ; x**2 + 2*x + 1
x^2y^2 ; y^2x^2 ; (xy)^2
2xe^{x^2} ; 2e^{x^2}x ; 2x\exp(x^2)
e^{x^2}+1 ; 1+e^{x^2}
e^{x^2}
x ; \frac{x^2}{x}
|x| ; \left| -x \right|
\lfloor x \rfloor
\binom{n}{2} ; \frac{n(n-1)}{2} ; \frac{n!}{2(n-2)!}
2^{n+1} ; 2\cdot 2^n
(-1)^n
1 ; \sin^2 x + \cos^2 x ; \ln e ; 1.0
\sin 2x ; 2\sin x\cos x
2 ; 2\text{ m} ; 2 m ; \sqrt{2}\sqrt{2} ; \log_2 4 ; \{2\} ; 2 \text{ or } \frac{4}{2}
2m
9 ; 9\,\Omega ; 9\,\mathrm{m\,s^{-1}} ; 9\,\mu\text{m} ; 九
2\pi r ; 2r\pi
2\pi r h
\frac{1}{2} ; 0.5 ; 1:2 ; \sin\frac{\pi}{6} ; 二分之一
\frac{1}{\sqrt2} ; \frac{\sqrt{2}}{2} ; 2^{-1/2} ; sqrt(2)/2
\sqrt{1-x^2} ; \sqrt{(1-x)(1+x)}
3+4i ; 4i+3 ; 3+\sqrt{-16}
3-4i
\frac{1}{1500!} ; \frac{1501}{1501!}
\frac{1}{1502!}
0 ; \sin\pi
2e^{-40} ; \frac{2}{e^{40}}
3e^{-40}
2^{20000} ; 4^{10000}
2^{20000}+1
2^{128}
2^{127}-1
\frac{1}{2^{127}-1}
3\sin(\pi x)
5\sin(\pi x)
\binom{n}{50}
\binom{n}{51}
\lfloor n/100 \rfloor
\lfloor n/50 \rfloor
mgh ; ghm
abc ; a \cdot b \cdot c
cab
\frac{GMm}{r^2} ; \frac{MGm}{r^2}
2\pi h
2\pi
a_1 = 2, a_2 = 3
a_1 = 3, a_2 = 2
1 < x < 3 ; x > 1 \text{ and } x < 3
A3_{16}
A3_{12}
1,000, 2,000 ; 2000, 1000
2500 ; 两千五
3.5 ; 三点五
2000 ; \frac{2000!}{1999!} ; 两千
4046 \cdot 4045!! ; \frac{4046!}{2^{2022}2022!} ; \frac{4048!}{2^{2024}2024!}-\frac{4046!}{2^{2023}2023!}
\frac{4048!}{2^{2024}2024!}
2, 5 ; 5, 2 ; \{2,5\} ; 2 \text{ and } 5 ; x = 5 \text{ or } x = 2 ; x_1 = 2, x_2 = 5
(2, 5) ; x = 2, y = 5 ; 2 < t < 5 ; 5 > x > 2 ; x \in (2, 5)
(5, 2)
[2, 5) ; 2 \le x < 5 ; 2 ≤ x < 5
x<3 ; (-\infty, 3) ; 3 > x
x \geq 3 ; [3, +\infty)
x < 1 \text{ or } x > 4 ; (4,\infty) \cup (-\infty,1)
1 \pm \sqrt{3} ; 1-\sqrt3, 1+\sqrt3
8, 216 ; 216, 8
8216 ; 8,216 ; 八千二百一十六
x + y = 2z ; 2z - y = x
x - y = 2z
1:2:3 ; 2:4:6
ABCD ; \text{abcd}
CABD
HT
TH
east ; \text{East}
204_5 ; 204_{5} ; 204₅
204_6
4:30 pm ; 04:30 \text{ p.m.}
4:30 am
\emptyset ; \varnothing ; ∅ ; \{\} ; \text{the empty set}
12000 ; 1万2千 ; 1.2万 ; 一万二千
30000000 ; 三千万 ; 3000万
3 ; 3千米
105 ; 一百零五
\begin{pmatrix} 1 \\ 2 \end{pmatrix}
\begin{pmatrix} 2 \\ 1 \end{pmatrix}
"""
SPELLINGS = [line.split(" ; ") for line in CLASSES.strip().splitlines()]


def boxed(written, **fields):
    return trace(rf"\boxed{{{written}}}", **fields)


@pytest.mark.parametrize("spellings", SPELLINGS, ids=lambda spellings: spellings[0])
def test_spellings_of_one_answer_vote_together_and_meet_each_other_as_gold(spellings):
    assert {written: boxed(written).vote for written in spellings} == dict.fromkeys(spellings, boxed(spellings[0]).vote)
    assert [gold for gold in spellings if not is_correct(boxed(spellings[0]).answer, gold)] == []


def test_other_answers_neither_vote_together_nor_pass_the_second_opinion():
    firsts = [spellings[0] for spellings in SPELLINGS]
    assert len({boxed(written).vote for written in firsts}) == len(firsts)
    # Math-Verify lets a pair meet a list, since gold answers are careless about brackets.
    neighbours = [pair for pair in pairwise(firsts) if pair != ("2, 5", "(2, 5)")]
    assert [(a, b) for a, b in neighbours if is_correct(boxed(a).answer, b, math_verify)] == []


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.example)
def test_each_respelling_gives_its_example(rule):
    assert regex.sub(rule.pattern, rule.replacement, rule.example) == rule.result


TERMS = st.sampled_from(["x", "y", "2", "7", r"\sqrt{3}", r"\pi", "n!", "2^{x}", r"\frac{1}{y}", "3000!"])


@given(TERMS, TERMS, TERMS)
def test_the_laws_of_arithmetic_hold(a, b, c):
    assert answer_key(f"({a})*(({b})+({c}))") == answer_key(f"({c})*({a})+({a})*({b})")
    assert answer_key(f"({a})*({b})") != answer_key(f"2*({a})*({b})")


@pytest.mark.parametrize(("problem", "same"), [("At what time does it end?", False), ("What is the ratio?", True)])
def test_the_problem_tells_a_time_from_a_ratio(problem, same):
    one, other = (boxed(written, problem=problem) for written in ("2:30", "1:15"))
    assert (one.vote == other.vote) == is_correct(one.answer, "1:15", math_verify) == same


def test_the_vote_and_the_features_count_equal_answers_as_one():
    texts = (r"\boxed{2, 5}", r"\boxed{5, 2}", r"\boxed{\{2,5\}}", r"\boxed{7}", r"So \boxed{7}")
    rollouts = pl.DataFrame([record(text=text, gold="5, 2") for text in texts])
    assert cot_analyzer.vote(rollouts).select("answer", "votes", "correct").row(0) == ("2,5", 3, True)
    assert cot_analyzer.features(rollouts, groups=["stability"])["majority_share"][0] == 0.6


@needs_shared
def test_the_organisers_large_factorials(tmp_path):
    with tarfile.open(SHARED / "corpora/olympiad.tar.xz") as archive:
        archive.extractall(tmp_path, [m for m in archive if "qwen3.5" in m.name], filter="data")
    votes = Counter(Trace(r).vote for r in read_rollouts(tmp_path) if r.key.problem_id == "192e23")
    assert votes[answer_key("4046*4045!!")] >= 44


@needs_shared
def test_few_answers_are_lost_in_eleven_languages():
    pool = pl.read_parquet(SHARED / "corpora/languages/pool.parquet").sample(4000, seed=0)
    rows = pool.select("text", "problem", "gold").rows()
    graded = pool.with_columns(ours=pl.Series([is_correct(trace(t, problem=p).answer, gold) for t, p, gold in rows]))
    assert graded.filter("reference_correct")["ours"].mean() >= 0.985
    assert graded.filter(~pl.col("reference_correct"))["ours"].mean() <= 0.01
