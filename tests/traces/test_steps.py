import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import trace

from cot_analyzer.markup import find_spans

HARMONY = (
    "<|channel|>analysis<|message|>Try it.<|end|><|start|>assistant<|channel|>analysis to=python code<|message|>"
    "x = 1. \nprint(x)<|call|><|start|>python to=assistant<|channel|>analysis<|message|>1\n<|end|>"
    "<|start|>assistant<|channel|>final<|message|>Done.<|return|>"
)


def pieces(text, **fields):
    parsed = trace(text, **fields)
    return [parsed.text[step.start : step.end] for step in parsed.steps]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("<think>Try it.</think>Done.", {}),
        ("Try it.</think>Done.", {}),
        ("\n<think>Try it.</think>Done.<|im_end|>", {}),
        ("Done.", {"reasoning": "Try it."}),
        (
            "<|channel|>analysis<|message|>Try it.<|end|><|start|>assistant<|channel|>final<|message|>Done.",
            {},
        ),
        ("analysisTry it.assistantfinalDone.", {}),
        ("Try it.assistantfinalDone.", {}),
        ("<|im_start|>think\nTry it.\n<|im_start|>answer\nDone.", {}),
    ],
)
def test_every_form_of_thinking(text, fields):
    parsed = trace(text, **fields)
    found = [(s.type, parsed.text[s.body : s.body_end].strip()) for s in parsed.sections]
    assert found == [("thinking", "Try it."), ("final", "Done.")]


def test_the_word_analysis_is_no_marker():
    assert [section.type for section in trace("analysis shows that x is 3.").sections] == ["final"]


@pytest.mark.parametrize(
    "text",
    [
        HARMONY,
        "analysisTry it.assistantanalysis to=python codeprint(1)python to=assistantanalysis1assistantfinalDone.",
    ],
)
def test_tool_messages_are_one_step_each(text):
    steps = trace(text).steps
    assert [step.role for step in steps] == ["setup", "tool call", "tool result", "setup"]
    assert steps[2].values == ("1",)


@pytest.mark.parametrize(
    "expected",
    [
        ["We get 5! Ways are 3.5 each. ", "Done."],
        [r"So $\left. f \right|_0. A$ holds. ", "Next."],
        ["It costs $5. ", "She pays $10."],
        ["Then:\n\\[\na = 1.\n\nB = 2\n\\]\n", "So it holds."],
        ["Run:\n```python\nx = 1. \n\nY = 2\n```\n", "Good."],
        ["1. Add them.\n", "2. Ask Dr. Lee, e.g. Today."],
        ["首先相加。", "所以是7。"],
        ["Cut off:\n```\na = 1\nB = 2"],
    ],
)
def test_where_steps_end(expected):
    assert pieces("".join(expected)) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [("```output 1`", "```output 2"), ("```output 1``", "```output 2"), ("```output 1", "<|start|>a```b<|message|>2")],
)
def test_a_marker_that_overlaps_a_closing_fence_leaves_it_unclosed(first, second):
    parsed = trace(first + second)
    assert [(parsed.text[s.start : s.end], s.role == "tool result") for s in parsed.steps] == [
        (first, False),
        (second, True),
    ]


def test_long_text_without_sentence_ends_is_still_split():
    assert len(pieces("ดังนั้นฟินน์จะเห็นลูกอ๊อดในบึง " * 100)) > 5


@pytest.mark.parametrize(
    ("text", "role", "values"),
    [
        ("Tom has 3 apples.", "setup", ()),
        ("First, we need to find the area.", "plan", ()),
        ("Recall the sine theorem.", "recall", ()),
        ("So 3 * 400 = 1,200 and 1/2 + 0 = \\frac{1}{2}.", "compute", ("1200", "1/2")),
        ("x = 3 + 4 = -7.0", "compute", ("-7",)),
        ("3 times 4 is 12.", "compute", ("12",)),
        ("y = 2x", "compute", ()),
        ("Therefore the triangle is acute.", "consolidate", ()),
        ("Wait, that seems off.", "doubt", ()),
        ("Let me double-check: 2 + 2 = 4.", "check", ("4",)),
        ("The answer is 7.", "answer", ()),
    ],
)
def test_roles_and_values(text, role, values):
    assert [(step.role, step.values) for step in trace(text).steps] == [(role, values)]


@pytest.mark.parametrize(
    ("text", "reasoning", "tokens", "spans"),
    [
        ("Add up. So 7.", None, ["Add", " up", ".", " So", " 7", ".", "<|im_end|>"], [(0, 3), (3, 7)]),
        ("Sum ∑ it. So 7.", None, ["Sum", " ", "", "∑", " it.", " So", " 7."], [(0, 5), (5, 7)]),
        ("Add up. So 7.", None, ["Add", "Ġup", ".", "ĠSo", "Ġ7", "."], [(0, 3), (3, 6)]),
        ("So 7.", "Add up.", ["<think>", "Add", " up.", "</think>", "So", " 7."], [(0, 4), (4, 6)]),
        ("So 7.", "Add them all up.", ["So", " 7."], [(0, 0), (0, 2)]),
        ("Add up. So 7.", None, ["token_id:1", "token_id:2"], [None, None]),
    ],
)
def test_token_spans(text, reasoning, tokens, spans):
    assert [step.token_span for step in trace(text, reasoning=reasoning, tokens=tuple(tokens)).steps] == spans


WORDS = [
    "So",
    "x",
    "= 3",
    ". ",
    "\n",
    "\n\n",
    " ",
    "$",
    "$$",
    "\\[",
    "\\]",
    "\\(",
    "\\)",
    "```",
    "。",
    "5!",
    "?",
]
MARKERS = ["<think>", "</think>", "<|message|>", "<|channel|>final", "assistantfinal", "```output", "<|end|>"]


@given(st.lists(st.sampled_from(WORDS + MARKERS), max_size=30), st.none() | st.text(max_size=9))
def test_steps_cover_the_text_and_its_tokens(tokens, reasoning):
    parsed = trace("".join(tokens), reasoning=reasoning, tokens=tuple(tokens))
    assert "".join(parsed.text[step.start : step.end] for step in parsed.steps) == parsed.text
    assert all(step.start < step.end for step in parsed.steps)
    if parsed.offsets is not None and parsed.steps:
        assert [i for step in parsed.steps for i in range(*step.token_span)] == list(range(len(tokens)))


@given(st.lists(st.sampled_from(WORDS), max_size=40).map("".join))
def test_no_step_starts_inside_a_formula(text):
    starts = [step.start for step in trace(text).steps]
    assert not [span for span in find_spans(text) for start in starts if span.start < start < span.end]
