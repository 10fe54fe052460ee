"""Which of the package's files run in the challenge's runtime. A test holds them to its libraries."""

from pathlib import Path

PACKAGE = Path(__file__).parent.parent
_PORTABLE = (
    *("*.py", "perturbations/*.py", "engines/*.py", "traces/*.py", "sampling/*.py", "featurize/*.py"),
    *(f"learning/{name}.py" for name in ("__init__", "classifier", "counts", "dataset", "forest", "format_one")),
    *(f"learning/{name}.py" for name in ("inputs", "reasons", "verdict", "witness", "wording")),
    *(f"codabench/{name}.py" for name in ("__init__", "budget", "embedder", "entry", "probing")),
    "presets/*.toml",
)
_EXCEPT = (
    *("__main__.py", "figures.py", "language.py", "traces/symbolic.py"),
    *(f"engines/{name}.py" for name in ("choose", "vllm_engine", "vllm_start")),
)


def portable_files() -> list[str]:
    """The files that a bundle carries, relative to the package."""
    found = {path.relative_to(PACKAGE).as_posix() for pattern in _PORTABLE for path in PACKAGE.glob(pattern)}
    return sorted(found - set(_EXCEPT))
