"""What all Matplotlib figures share."""

import io
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from cot_analyzer.io.tables.atomic import replacing

# Okabe and Ito's colours, which colour-blind people can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
NOTEBOOK_DPI = 130


class Picture(Figure):
    """A figure that a notebook shows, though pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=NOTEBOOK_DPI)
        return image.getvalue()


def as_text(name: str) -> str:
    """Escapes a name for Matplotlib, which would read what lies between dollars as a formula."""
    return name.replace("$", r"\$")


def save_figure(figure: Figure, path: Path, dpi: int = 130) -> None:
    """Saves a figure with TrueType fonts.

    Journals refuse Matplotlib's default Type 3 fonts. Without dates, a rerun gives the same bytes.
    """
    file_format = path.suffix.lower().removeprefix(".")
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(file_format)
    with rc_context({"pdf.fonttype": 42, "svg.hashsalt": "cot-analyzer"}), replacing(path) as draft:
        figure.savefig(draft, format=file_format, dpi=dpi, metadata=undated)
