"""Matplotlib pictures in the reports' style, at a size that stays legible on a phone."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from recourse_core.report.page import Plot
from recourse_core.report.words import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, SOFT, LINE = "#1b2430", "#566171", "#dde2e8"
ACCENT, WARN, GOOD, BAD = "#2f68ad", "#e0a020", "#14806f", "#b93a32"
COLOURS = (ACCENT, WARN, GOOD, BAD, "#8a5bb5", "#56b4e9", "#8c6239", "#d676ae", "#6e7887")
MARKERS = "osD^vPX<>"

_STYLE = {
    "font.size": 10,
    "text.parse_math": False,  # users' names may hold dollar signs
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": SOFT,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": LINE,
    "xtick.color": SOFT,
    "ytick.color": SOFT,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 5,
    "svg.hashsalt": "recourse",  # the same figures give the same file
}


def plot(draw: Callable[["Axes"], object], caption: str, height: float = 3.4) -> Plot:
    """What `draw` puts on one pair of axes. Labelled artists get a legend underneath."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    style: Any = _STYLE | {"axes.prop_cycle": cycler(color=COLOURS)}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(4.6, height), layout="constrained")
        draw(axes := figure.subplots())
        if labels := axes.get_legend_handles_labels()[1]:
            figure.legend(loc="outside lower center", ncols=max(1, min(4, 52 // (6 + max(map(len, labels))))))
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return _embedded(svg.getvalue(), caption)


def bar_chart(shares: Mapping[str, float], caption: str) -> Plot:
    """A bar for each share, drawn by hand: importing Matplotlib would add a second to every run of `advise`."""
    rows = (
        f'<g transform="translate(0 {12 + 30 * place})"><text x="190" y="16" text-anchor="end">{html.escape(name[:26])}'
        f'</text><rect x="200" width="{340 * share:.1f}" height="22" rx="2" fill="{ACCENT}"/>'
        f'<text x="{206 + 340 * share:.1f}" y="16">{html.escape(percent(share))}</text></g>'
        for place, (name, share) in enumerate(shares.items())
    )
    picture = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="600" height="{16 + 30 * len(shares)}" font-size="14" '
        f'font-family="sans-serif" fill="{INK}"><rect width="100%" height="100%" fill="white"/>{"".join(rows)}</svg>'
    )
    return _embedded(picture.encode(), caption)


def _embedded(svg: bytes, caption: str) -> Plot:
    return Plot("data:image/svg+xml;base64," + base64.b64encode(svg).decode(), caption)


def as_percent(axis: Any) -> None:
    """Labels an axis of shares, such as `axes.yaxis`, in percent."""
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
