"""A small run against scripted servers."""

import polars as pl

import cot_analyzer
from cot_analyzer import Recipe, ServerOptions

PROBLEM = "Tom has 3 apples in his basket. He buys 4 more. How many apples does he have?"


def recipe(**settings):
    return Recipe().override({"probes": {"samples": 1, "families": []}}, "test").override(settings, "test")


def run(folder, *servers, problems=({"problem": PROBLEM},), settings=None, options=None, **arguments):
    reach = ServerOptions(tuple(server.url for server in servers), **(options or {}))
    arguments = {"llm": "m", "servers": reach, "recipe": recipe(**settings or {})} | arguments
    return cot_analyzer.rollout(pl.DataFrame(list(problems)), folder, **arguments)


def numbered(count):
    return [{"problem": f"q{number}"} for number in range(count)]


def asked(body):
    return body["messages"][-1]["content"]
