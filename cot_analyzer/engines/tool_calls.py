"""The Python tool: how it is offered to a model, and how a call is read from what the model wrote."""

import json
from typing import NamedTuple

import regex

from cot_analyzer.dialects import HARMONY_CALL, HARMONY_END, HARMONY_TURN, THINK

NAME = "python"
PARAMETER = "code"
PYTHON_TOOL = {
    "type": "function",
    "function": {
        "name": NAME,
        "description": (
            "Runs Python in a Jupyter kernel, and returns what it prints. Variables are kept between calls. "
            "math, numpy and sympy are imported. There is no network."
        ),
        "parameters": {
            "type": "object",
            "properties": {PARAMETER: {"type": "string", "description": "The Python code to run."}},
            "required": [PARAMETER],
        },
    },
}

assert THINK.tool_call is not None
_OPENS, _CLOSES = THINK.tool_call
# `<tool_call>{"name": "python"}</tool_call>`, which may lack its end.
_TAGGED_CALL = regex.compile(rf"(?s){_OPENS}(.*?)(?:{_CLOSES}|\Z)")
# Qwen3.5 and Qwen3-Coder: <function=python>\n<parameter=code>\nprint(1)\n</parameter>\n</function>
_XML_CALL = regex.compile(r"(?s)\s*+<function=(?<name>[^>]*+)>\s*+<parameter=[^>]*+>\n?(?<code>.*?)\n?</parameter>")
# gpt-oss: <|channel|>analysis to=python code<|message|>, or to=functions.python<|channel|>commentary json<|message|>
_RECIPIENT = regex.compile(r"to=([\w.]++)")
_CHANNEL = regex.compile(r"<\|channel\|>(\w++)")
_MESSAGE = "<|message|>"


class ToolCall(NamedTuple):
    """One call of a tool in a model's turn.

    `fault` says why it cannot be run. `channel` is that of a call in gpt-oss's format, and otherwise None.
    """

    name: str
    code: str
    fault: str = ""
    channel: str | None = None


def read_calls(turn: str) -> list[ToolCall]:
    """The calls in a turn that the model has ended. A call that it only mentions in its thinking does not count."""
    if _MESSAGE in turn:
        return _harmony_calls(turn)
    # Some models call from within their thinking, and leave that open.
    reply = turn.rpartition(THINK.thinking.closes)[2]
    return [_tagged_call(body) for body in _TAGGED_CALL.findall(reply)]


def harmony_result(call: ToolCall, output: str) -> str:
    """A tool's result in gpt-oss's format, from after the token that ends the call to where the model speaks again."""
    return f"<|start|>{call.name} to=assistant<|channel|>{call.channel}{_MESSAGE}{output}{HARMONY_END}{HARMONY_TURN}"


def _harmony_calls(turn: str) -> list[ToolCall]:
    last_message = turn.rpartition("<|start|>")[2].removesuffix(HARMONY_CALL)
    header, _, body = last_message.partition(_MESSAGE)
    recipient = _RECIPIENT.search(header)
    if recipient is None:
        return []
    name = recipient[1]
    arguments = _parsed(body) if name.startswith("functions.") else body
    call = _checked(name, arguments, body)
    channel = _CHANNEL.search(header)
    return [call._replace(channel=channel[1] if channel else "analysis")]


def _tagged_call(body: str) -> ToolCall:
    xml = _XML_CALL.match(body)
    if xml:
        return _checked(xml["name"], xml["code"], body)
    call = _parsed(body)
    if not isinstance(call, dict):
        return ToolCall(NAME, body, 'A call must be JSON, such as {"name": "python", "arguments": {"code": "1 + 1"}}.')
    arguments = call.get("arguments")
    # A server gives the arguments as JSON within JSON.
    if isinstance(arguments, str):
        return _checked(str(call.get("name")), _parsed(arguments), arguments)
    return _checked(str(call.get("name")), arguments, body)


def _checked(name: str, arguments: object, written: str) -> ToolCall:
    """A call, with its fault if it has one.

    `arguments` is the code, or a dict that holds it. A lone parameter is the code, whatever its name.
    """
    if isinstance(arguments, dict):
        values = list(arguments.values())
        arguments = values[0] if len(values) == 1 else arguments.get(PARAMETER)
    if name.removeprefix("functions.") != NAME:
        return ToolCall(name, written, f"There is no tool {name}. The only one is {NAME}.")
    if not isinstance(arguments, str):
        return ToolCall(name, written, 'The arguments must be JSON, such as {"code": "1 + 1"}.')
    return ToolCall(name, arguments)


def _parsed(text: str) -> object:
    try:
        # Models put raw line breaks into their strings.
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
