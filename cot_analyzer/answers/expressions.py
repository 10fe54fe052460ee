"""Parses a tidied LaTeX expression into a tree, which `arithmetic` and `fingerprints` evaluate."""

from typing import NamedTuple

import regex

from cot_analyzer.answers.numerals import MAX_DIGITS

MAX_TOKENS = 200
FUNCTIONS = (
    "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh",
    "sin", "cos", "tan", "cot", "sec", "csc", "abs", "exp", "ln", "log",
)  # fmt: skip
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
_OPENS_FACTOR = ("(", "{", "\\frac", "\\sqrt", "\\binom", "\\pi", "\\lfloor", "\\lceil")


class Node(NamedTuple):
    """A node of an expression's tree.

    `operation` is `number`, `variable`, `pi`, an operator or a function. `text` is that of a number or a variable.
    """

    operation: str
    operands: tuple["Node", ...] = ()
    text: str = ""


class _Token(NamedTuple):
    type: str | None  # `number`, `function` or `variable`; None for an operator, a bracket or a command
    text: str


_END = _Token(None, "")
_ONE = Node("number", text="1")
_TWO = Node("number", text="2")
_TEN = Node("number", text="10")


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
        self._tokens = tokens[::-1]
        self._last = _END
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
        if self.next.type == "number":
            return self._last.text in ("!", "!!", ")", "}")
        is_bar = self.next.text == "|" and not self._open_bars
        return self.next.type is not None or self.next.text in _OPENS_FACTOR or is_bar

    def _signed(self) -> Node:
        if self.next.text not in ("+", "-"):
            return self._power()
        sign = self._take().text
        operand = self._signed()
        return Node("negative", (operand,)) if sign == "-" else operand

    def _power(self) -> Node:
        tree = self._atom()
        while self.next.text in ("!", "!!"):
            tree = Node(self._take().text, (tree,))
        if self.next.text == "^":
            self._take()
            tree = Node("^", (tree, self._signed()))
        return tree

    def _atom(self) -> Node:
        token_type, text = self._take()
        if token_type in ("number", "variable"):
            return Node(token_type, text=text)
        if token_type == "function":
            return self._function(text)
        if text in _GROUPS:
            return self._until(_GROUPS[text])
        if text == "|":
            self._open_bars += 1
            inner = self._until("|")
            self._open_bars -= 1
            return Node("abs", (inner,))
        if text == "\\lfloor":
            return Node("floor", (self._until("\\rfloor"),))
        if text == "\\lceil":
            return Node("ceil", (self._until("\\rceil"),))
        if text == "\\frac":
            return Node("/", (self._atom(), self._atom()))
        if text == "\\binom":
            return Node("binom", (self._atom(), self._atom()))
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
        base = _TEN
        exponent = None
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
            while self.next.type == "variable" or self.next.text == "\\pi":
                argument = Node("*", (argument, self._power()))
        if exponent == Node("negative", (_ONE,)):
            return Node(f"arc{name}", (argument,))
        if name == "log":
            ln_argument = Node("ln", (argument,))
            tree = Node("/", (ln_argument, Node("ln", (base,))))
        else:
            tree = Node(name, (argument,))
        return Node("^", (tree, exponent)) if exponent else tree
