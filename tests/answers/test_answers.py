"""Finding the answer in a trace, and its canonical form."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, SHARED, needs_shared, read_jsonl, trace

from cot_analyzer import parse
from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.answers.grading import is_correct
from cot_analyzer.answers.values import canonical


def answer_of(text, **fields):
    found = trace(text, **fields).answer
    return found and found.value


@pytest.mark.parametrize("row", read_jsonl(DATA / "answers.jsonl"), ids=lambda row: row["why"])
def test_answer_rules(row):
    found = trace(row["text"], finish_reason=row.get("finish_reason"), problem=row["problem"]).answer
    if "expect" in row:
        assert (found and found.value) == row["expect"]
    else:
        assert is_correct(found, row["gold"], math_verify) == row["expect_correct"]


TWELVE = r"""
\boxed{12}
\fbox{12}
\framebox{12}
$\boxed 12$
\boxed{{12}}
\boxed{\boxed{12}}
\boxed{ 12 }
\boxed{12.}
\boxed{+12}
\boxed{0012.000}
\boxed{\mathbf{12}}
\boxed{\textbf{12}}
\boxed{\mathrm{12}}
\boxed{\displaystyle 12}
\boxed{\color{red}{12}}
\boxed{\,12\,}
\boxed{$12$}
\boxed{(12)}
\boxed{１２}
\boxed{١٢}
\boxed{๑๒}
\boxed{x = 12}
\boxed{x=12}
\boxed{a_{10} = 12}
\boxed{f(3) = 12}
\boxed{m + n = 12}
\boxed{\theta = 12^\circ}
\boxed{\angle ABC = 12^{\circ}}
\boxed{\text{Area} = 12 \text{ cm}^2}
\boxed{x \approx 12}
\boxed{7 + 5 = 12}
\boxed{12\,\mathrm{km/h}}
\boxed{12\ \text{m}/\text{s}^2}
\boxed{12 \mbox{ square inches}}
\boxed{\text{12 apples}}
\boxed{12 apples}
\boxed{12 m}
\boxed{12cm}
\boxed{12 cm²}
\boxed{12°}
\boxed{12^\circ\text{C}}
\boxed{12\%}
\boxed{\$12}
\boxed{\$12.00}
\boxed{12€}
\boxed{12个}
\boxed{12^{\text{th}}}
\boxed{\frac{24}{2}}
\boxed{\sqrt{144}}
\boxed{1.2 \times 10^{1}}
\boxed{\text{ANSWER: }12}
\boxed{\text{twelve}}
ANSWER: 12
answer:12
ANSWER: $12$
ANSWER: \(12\)
ANSWER: `12`
ANSWER: x = 12
ANSWER: 12 km
ANSWER: 12.
ANSWER: 12<|im_end|>
ANSWER: 12 (after rounding 11.9)
**Answer:** 12
**Answer**: **12**
Final Answer: The final answer is $12$. I hope it is correct.
\[ \text{ANSWER: } 12 \]
<answer>12</answer>
The answer is 12.
The answer is **12** apples, since 3 were left.
The answer is twelve.
The answer is 12, not 13.
The answer is: Bailey began with $100 - $88 = $12.
So the final answer is \(x = 12\).
The answer is 12 because 3 * 4 = 12.
The answer is 11. Hmm, no. The answer is 12.
\boxed{12}. The answer is correct.
\boxed{12}. So the answer is a multiple of 3.
\boxed{11} is what I had at first.⏎ANSWER: 12
ANSWER: 11⏎That was wrong: \boxed{12}
**Final Answer**⏎⏎12
ANSWER:⏎12
#### Step 1⏎#### 12
答案是12。
答案：１２
**Antwort:** Sie hat 12 Äpfel.
Therefore, she earns $12 in 3 days.
She has 5 + 7 = 12 apples.
The answer is 12 when x = 3.
The answer is 12!
Answer: The maximum is 12, attained at x = 5.
Therefore, the minimum value is 12 when x = 2.
**Final Answer:** The total cost of 3 shirts is $12.
**Answer:** In 5 years, Tom will be 12 years old.
Therefore, after 3 days, she has 12 apples.
So, in 2 weeks he earns $12.
Answer: Tom starts with 3 apples. He buys 9 more. 3 + 9 = 12. He has 12 apples.
Answer:⏎1. First add 3 and 3.⏎2. Then double it.⏎She has 12 apples.
ANSWER:⏎- 12
<think>First part: the answer is 6. Doubling gives 12.</think>Therefore, she has 12 apples.
[THINK]\boxed{3}[/THINK]The result is 12.
ANSWER: 12⏎⏎Note: the answer must be an integer between 0 and 999.
ANSWER: 12⏎⏎The answer is rounded to 2 decimal places.
\boxed{5}⏎ANSWER: 12 apples
Step 1: \boxed{5}⏎**Final answer:** She has 12 apples.
ANSWER: 12 (3 × 4)
ANSWER: 12 ✅
ANSWER: [12]
\boxed{\overline{AB}=12}
\boxed{S_{\triangle ABC}=12}
Therefore, the first train takes 12 hours.
So she will need 12 boxes.
Therefore, 12 students did not pass.
Therefore, she has 12 apples. I hope this helps!
### Answer⏎⏎**12**⏎⏎Let me know if you need more.
{"steps": 3, "answer": "12"}
12
""".strip().splitlines()


@pytest.mark.parametrize("text", TWELVE)
def test_ordinary_spellings(text):
    assert answer_of(text.replace("⏎", "\n")) == "12"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("12,500", "12500"),
        (r"12\,500", "12500"),
        (r"12,\!500", "12500"),
        ("12 500", "12500"),
        ("12\u202f500", "12500"),
        ("1,25,000", "125000"),
        (r"\$1{,}234.50", "1234.5"),
        ("9{,}50", "9.5"),
        ("20,00", "20"),
        ("0,125", "0.125"),
        ("2,7", "2,7"),
        ("(1, 234)", "(1,234)"),
        ("1, 234", "1,234"),
        (r"-\$5", "-5"),
        ("–5", "-5"),
        ("-0.0", "0"),
        (".5", "0.5"),
        (r"\tfrac12", "0.5"),
        ("½", "0.5"),
        ("2½", "2.5"),
        (r"-1\frac{1}{4}", "-1.25"),
        ("2/6", "1/3"),
        (r"0.\overline{3}", "1/3"),
        ("2^{10}", "1024"),
        ("2¹⁰", "1024"),
        ("1e3", "1000"),
        (r"\binom{5}{2}", "10"),
        ("5!", "120"),
        (r"1.5 \text{ million}", "1500000"),
        ("4t", "4t"),
        ("2 x", "2x"),
        (r"7\pi", r"7\pi"),
        (r"7\pi \text{ cm}", r"7\pi"),
        (r"3 \text{ or } 5", "3 or 5"),
        ("y = 2x + 1", "y=2x+1"),
        ("x = 1, y = 2", "x=1,y=2"),
        (r"x \geq 3", r"x\ge 3"),
        (r"\text{(B)}", "B"),
        (r"\text{nan}", "NaN"),
        ("no solution", "NaN"),
        (r"\text{ }", None),
        ("...", None),
        (r"\dots", None),
        (r"\frac{1}{3} \approx 0.333", "1/3"),
        (r"\pi r^2 h", r"\pi r^2h"),
        ("4 xyz", "4xyz"),
        (r"\text{(B) } 12", "B"),
    ],
)
def test_canonical_form(written, expected):
    assert canonical(written) == expected


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("I tried 3 approaches and cannot solve this.", {}),
        ("The answer is not 5.", {}),
        ("Is it 5?", {}),
        ("The answer is a 3-digit number.", {}),
        ("The answer is probably not 5.", {}),
        ("The answer is divisible by 7, but I cannot find it.", {}),
        ("Answer: I cannot determine this from the 2 facts.", {}),
        ("If the answer is 5, we get a contradiction. I give up.", {}),
        ("Please provide the 2 missing values.", {}),
        ("Error 500.", {}),
        ("So we can eliminate option B.", {}),
        ("The answer is obvious.", {}),
        ("ANSWER: N/A", {}),
        (r"analysiswe guess \boxed{3} hmm", {}),
        ("End with ANSWER: <value>", {}),
        ("ANSWER: 12", {"finish_reason": "length"}),
        ("So 3 + 4 = 7. Then we add 2", {"finish_reason": "length"}),
        (r"Okay, maybe \boxed{3}. Wait, let me see", {"finish_reason": "length"}),
        (r"It is \boxed{3}. Then we", {"finish_reason": "length", "starts_in_thinking": True}),
        (r"<think>maybe \boxed{3}, let me check", {}),
        (r"<think>\boxed{3}</think>We begin by", {"finish_reason": "length"}),
        ("", {"reasoning": r"So \boxed{3}", "finish_reason": "length"}),
        ("", {}),
    ],
)
def test_no_answer(text, fields):
    assert answer_of(text, **fields) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Answer: The probability of rolling a 6 is 1/6.", "1/6"),
        ("Therefore, the solution is $(3, 4)$.", "(3,4)"),
        ("Therefore, the derivative is $2x+1$.", "2x+1"),
        ("The answer is negative 5.", "-5"),
        ("The answer is two thirds.", "2/3"),
        ("The answer is 3 out of 4.", "0.75"),
        ("答案是3万元。", "30000"),
        ("ANSWER: 5!", "120"),
        ("ANSWER: NaN - 2 conditions conflict", "NaN"),
        ("There is no solution.", "NaN"),
        (r"Thus the length is \sqrt{5} - 1.", r"\sqrt{5}-1"),
        ("So there are 2^10 - 1 subsets.", "1023"),
        (r"So there are 3 \cdot 2^{5} ways.", "96"),
        ("So the side is 3*sqrt(2).", r"3*\sqrt(2)"),
        ("So there are 2^n subsets.", "2^n"),
        ("So the derivative is 2x + 3.", "2x+3"),
        ("So the ratio is 3:4.", "3:4"),
        ("So the point is (3, 4).", "(3,4)"),
        ("So the charge is 1.6e-3 C.", "0.0016"),
        ("Therefore, x can be 2 or 5.", "2,5"),
        ("So 4 and 9 are the roots.", "4,9"),
        ("So the sides are 3 cm and 4 cm, respectively.", "3,4"),
        (r"So $x=\boxed{2}$ and $y=\boxed{5}$.", "x=2,y=5"),
        (r"So $\boxed{12}$, or $\boxed{B}$.", "B"),
        ("3 * 4 = 12. So Bo pays 15 dollars for the 12 eggs.", "15"),
        ("So she has 7 pens.\n\n### Question\nAnd Bo?\nThe answer is 2.", "7"),
        ("The answer is 5.\nQuestion: did I count both? No. So \\boxed{7}.", "7"),
        ("Answer:\n1. **First**, 2 + 2 = 4.\n2. Then 4 + 5 = 9.\n\nSo she has 9.", "9"),
        ("Quindi la risposta è 12,5.", "12.5"),
        ("Donc, le salaire est de 57 500 $.", "57500"),
        ("So B is correct.", "B"),
        ("故选B。", "B"),
        ("Answer:\nParis", "Paris"),
    ],
)
def test_values_in_sentences(text, expected):
    assert answer_of(text) == expected


def test_no_break_spaces():
    assert answer_of("Take 3. The\xa0answer\xa0is\u202f12, not 3.") == "12"


def test_an_answer_stands_if_the_cap_came_after_it():
    assert answer_of("<think>hm</think>ANSWER: 12\nI hope", finish_reason="length") == "12"


def test_thinking_that_stops_at_its_box_answers():
    parsed = trace(r"<|channel|>analysis<|message|>So it is \boxed{336}")
    assert (parsed.answer.value, parsed.truncated) == ("336", False)
    assert trace("<think>try 4, then").truncated


@pytest.mark.parametrize(
    "unit",
    ["\\boxed{", "{", "$", "$1 ", "\\(", "\\[", "```", "1,", "9", " ", "\n", "answer is ", "ANSWER: ", "= ", "<think>",
     "<|start|>", "\\text{", "\\begin{a}", "1+", ". ", "one ", "\\$", "*", "```output", "<|end|>"],
)  # fmt: skip
def test_degenerate_text_is_parsed_whole(unit):
    text = unit * (100_000 // len(unit))
    for hostile in (text, rf"\boxed{{{text[:900]}x}}", f"ANSWER: {text}x"):
        assert trace(hostile).steps[-1].end == len(hostile)


PIECES = [*"{}^!()[]-/=,.01ex$% \n²", "12", "99", r"\boxed{", r"\frac", r"\sqrt", r"\text{", "ANSWER:"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text())
def test_any_answer_is_found_inside_the_text_and_equals_itself(text):
    found = trace(rf"\boxed{{{text}}}").answer
    if found:
        assert 0 <= found.start < found.end <= len(text) + 8
        assert is_correct(found, found.written)


@given(st.integers(-(10**40), 10**40))
def test_integers_survive_separators(number):
    assert answer_of(rf"\boxed{{{number:,}}}") == answer_of(f"The answer is {number:,}.") == str(number)


@needs_shared
def test_harmony_answers_are_those_of_the_publisher():
    path = SHARED / "corpora/harmony/rollouts.parquet"
    assert parse(path)["answer"].to_list() == pl.read_parquet(path)["published_answer"].to_list()
