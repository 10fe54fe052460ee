"""Which of the package's folders run in the challenge's runtime. A test holds them to its libraries."""

from pathlib import Path

PACKAGE = Path(__file__).parents[2]
# A folder is portable with all its modules, and without its subfolders.
PORTABLE_FOLDERS = (
    ".",
    "answers",
    "traces",
    "perturbations",
    "featurize",
    "verdict",
    "engines",
    "sampling",
    "codabench",
)


def portable_files() -> list[str]:
    """The files that a bundle carries, relative to the package."""
    files = list(PACKAGE.glob("presets/*.toml"))
    for folder in PORTABLE_FOLDERS:
        files += (PACKAGE / folder).glob("*.py")
    return sorted(file.relative_to(PACKAGE).as_posix() for file in files)
