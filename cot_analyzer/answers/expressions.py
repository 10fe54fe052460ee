"""Parses a tidied LaTeX expression into a tree, which `arithmetic` and `points` evaluate."""

from typing import NamedTuple

import regex

from cot_analyzer.answers.numerals import MAX_DIGITS

MAX_TOKENS = 200
FUNCTIONS = (
    *("arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
    *("sin", "cos", "tan", "cot", "sec", "csc", "abs", "exp", "ln", "log"),
)
_GREEK = (
    "alpha beta gamma delta epsilon varepsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi varphi chi psi "
    "omega Gamma Delta Theta Lambda Phi Psi Omega ell infty"
)
_SUBSCRIPT = r"(?:_\{[^{}]{1,20}\}|_\w)?"
_TOKEN = regex.compile(
    r"(?<number>\d++(?:\.\d*+)?(?:[eE][-+]?\d{1,3}(?!\d))?|\.\d++)"  # 12, 1.5e3, .5
    r"|\\?(?<function>\L<functions>)"  # \sin, ln
    rf"|(?<variable>(?:\\\L<greek>|\p{{L}}){_SUBSCRIPT})"  # x, a_1, \theta
    r"|\\(?:frac|sqrt|binom|pi|[lr]floor|[lr]ceil)|!!|\S",
    functions=FUNCTIONS,
    greek=_GREEK.split(),
)
_GROUPS = {"(": ")", "{": "}", "[": "]"}
_FENCES = {"|": ("|", "abs"), "\\lfloor": ("\\rfloor", "floor"), "\\lceil": ("\\rceil", "ceil")}
_OPENS_FACTOR = ("(", "{", "\\frac", "\\sqrt", "\\binom", "\\pi", "\\lfloor", "\\lceil")


class Node(NamedTuple):
    """A part of an expression.

    `kind` is `number`, `variable`, `pi`, an operator or a function. `text` is that of a number or a variable.
    """

    kind: str
    parts: tuple["Node", ...] = ()
    text: str = ""


class _Token(NamedTuple):
    kind: str | None
    text: str


_END = _Token(None, "")
_ONE, _TWO, _TEN = (Node("number", text=text) for text in ("1", "2", "10"))


def parse(expression: str) -> Node | None:
    """The expression's tree; None if it is no expression, or too long to be an answer."""
    if len(expression) > MAX_DIGITS:
        return None
    tokens = [_Token(match.lastgroup, match["function"] or match[0]) for match in _TOKEN.finditer(expression)]
    if not 0 < len(tokens) <= MAX_TOKENS:
        return None
    parser = _Parser(tokens)
    try:
        tree = parser.sum()
    except (ValueError, RecursionError):
        return None
    return tree if parser.next == _END else None


class _Parser:
    def __init__(self, tokens: list[_Token]) -> None:
        self._tokens, self._last = tokens[::-1], _END
        self._open_bars = 0

    @property
    def next(self) -> _Token:
        return self._tokens[-1] if self._tokens else _END

    def sum(self) -> Node:
        tree = self._product()
        while self.next.text in ("+", "-"):
            tree = Node("+", (tree, self._product()))
        return tree

    def _take(self, expected: str | None = None) -> _Token:
        if not self._tokens or expected not in (None, self.next.text):
            raise ValueError
        self._last = self._tokens.pop()
        return self._last

    def _product(self) -> Node:
        tree = self._signed()
        while True:
            if self.next.text in ("*", "/"):
                tree = Node(self._take().text, (tree, self._signed()))
            elif self._factor_follows():
                tree = Node("*", (tree, self._power()))
            else:
                return tree

    def _factor_follows(self) -> bool:
        """Whether a product is implied, as in 2x, 3(4+5) and 2!3!. Two numbers side by side are none."""
        if self.next.kind == "number":
            return self._last.text in ("!", "!!", ")", "}")
        is_bar = self.next.text == "|" and not self._open_bars
        return self.next.kind is not None or self.next.text in _OPENS_FACTOR or is_bar

    def _signed(self) -> Node:
        if self.next.text not in ("+", "-"):
            return self._power()
        return Node("negative", (self._signed(),)) if self._take().text == "-" else self._signed()

    def _power(self) -> Node:
        tree = self._atom()
        while self.next.text in ("!", "!!"):
            tree = Node(self._take().text, (tree,))
        if self.next.text == "^":
            self._take()
            tree = Node("^", (tree, self._signed()))
        return tree

    def _atom(self) -> Node:
        kind, text = self._take()
        if kind in ("number", "variable"):
            return Node(kind, text=text)
        if kind == "function":
            return self._function(text)
        if text in _GROUPS:
            return self._until(_GROUPS[text])
        if text in _FENCES:
            closer, name = _FENCES[text]
            self._open_bars += text == "|"
            inner = self._until(closer)
            self._open_bars -= text == "|"
            return Node(name, (inner,))
        if text in ("\\frac", "\\binom"):
            return Node("/" if text == "\\frac" else "binom", (self._atom(), self._atom()))
        if text == "\\sqrt":
            degree = self._atom() if self.next.text == "[" else _TWO
            return Node("^", (self._atom(), Node("/", (_ONE, degree))))
        if text == "\\pi":
            return Node("pi")
        raise ValueError

    def _until(self, closer: str) -> Node:
        inner = self.sum()
        self._take(closer)
        return inner

    def _function(self, name: str) -> Node:
        r"""Parses a function, as in \sin(x), \sin^2 x, \cos 2x and \log_2 8. A bare \log is to base 10."""
        base, exponent = _TEN, None
        if name == "log" and self.next.text == "_":
            self._take()
            base = self._atom()
        if self.next.text == "^":
            self._take()
            exponent = self._atom()
        if self.next.text in (*_GROUPS, "|"):
            argument = self._atom()
        else:
            argument = self._power()
            while self.next.kind == "variable" or self.next.text == "\\pi":
                argument = Node("*", (argument, self._power()))
        if exponent == Node("negative", (_ONE,)):
            return Node(f"arc{name}", (argument,))
        tree = Node("/", (Node("ln", (argument,)), Node("ln", (base,)))) if name == "log" else Node(name, (argument,))
        return Node("^", (tree, exponent)) if exponent else tree
