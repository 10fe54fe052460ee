"""The feature catalogue, generated from the declarations."""

from cot_analyzer.featurize.declaration import ROBUST, SPURIOUS, UNKNOWN
from cot_analyzer.featurize.extract import COUNTS, FEATURE_VERSION, GROUPS

_POINTS_TO = {ROBUST: "robust", SPURIOUS: "spurious", UNKNOWN: ""}
_INTRODUCTION = f"""# Feature catalogue

Definitions version {FEATURE_VERSION}. `make catalogue` generates this page from the declarations in
`cot_analyzer/featurize/`.

A feature that does not need variants is computed on the original's rollouts, as a mean over them where it
describes one trace. What cannot be computed is missing, never zero. "Higher means" is the direction to which
training constrains the feature. [How it works](../docs/method.md) defines the terms.
"""


def catalogue() -> str:
    lines = [_INTRODUCTION]
    for group, features in GROUPS.items():
        lines += [f"## {group}\n", "| Feature | Meaning | Needs | Higher means |", "|---|---|---|---|"]
        lines += [f"| `{f.name}` | {f.meaning} | {', '.join(f.needs)} | {_POINTS_TO[f.direction]} |" for f in features]
        lines.append("")
    lines += ["## Counts\n", "These describe the evidence. No classifier learns from them.\n"]
    lines += ["| Column | Meaning |", "|---|---|"]
    lines += [f"| `{name}` | {text} |" for name, text in COUNTS.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(catalogue(), end="")
