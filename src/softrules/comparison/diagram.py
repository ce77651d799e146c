"""The critical-difference diagram."""

import io
import warnings
from functools import partial

from matplotlib import rc_context
from matplotlib.figure import Figure

from softrules._utils.text import escape_unprintable
from softrules.comparison.rank_tests import ModelRanking

# Do not parse dollar signs in names as math, and keep SVG text as text for the browser's fonts.
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "", "pdf.fonttype": 42}
_COLOR, _BAR_COLOR = "#1f2933", "#1f6fb2"
_INCHES_PER_LINE = 0.25


def render_diagram(ranking: ModelRanking, image_format: str) -> bytes:
    """Plot the models by average rank, with a bar over those within the critical difference."""
    image = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        if image_format == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        _draw_figure(ranking).savefig(image, format=image_format, bbox_inches="tight", dpi=200)
    return image.getvalue()


def _draw_figure(ranking: ModelRanking) -> Figure:
    ranks, cliques = ranking.average_ranks, ranking.find_cliques()
    difference = ranking.critical_difference
    k = len(ranks)
    left_count = (k + 1) // 2
    first_label_y = 1 + 0.4 * len(cliques)
    top_y, bottom_y = -2.6, first_label_y + left_count - 0.5
    figure = Figure(figsize=(5, _INCHES_PER_LINE * (bottom_y - top_y)))
    margin = 0.04 * k
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(1 - margin, max(k, 1 + difference) + margin), ylim=(bottom_y, top_y))
    axes.set_axis_off()
    draw_line = partial(axes.plot, color=_COLOR, linewidth=0.9, clip_on=False)
    draw_line([1, k], [0, 0])
    for tick in range(1, k + 1):
        draw_line([tick, tick], [0, -0.25])
        axes.text(tick, -0.4, str(tick), ha="center", va="bottom", color=_COLOR)
    axes.plot([1, 1 + difference], [-1.6, -1.6], color=_BAR_COLOR, marker="|")
    axes.text(1, -1.9, f"critical difference {difference:.2f}", va="bottom", color=_BAR_COLOR)
    for index, (model, rank) in enumerate(ranks.items()):
        is_left = index < left_count
        x, direction, alignment = (1 - margin, -1, "right") if is_left else (k + margin, 1, "left")
        y = first_label_y + (index if is_left else k - 1 - index)
        draw_line([rank, rank, x], [0, y, y])
        label = f"{escape_unprintable(model)} ({rank:.2f})"
        axes.text(x + margin / 4 * direction, y, label, ha=alignment, va="center", color=_COLOR)
    for i, clique in enumerate(cliques):
        xs = [ranks[clique[0]] - margin / 8, ranks[clique[-1]] + margin / 8]
        axes.plot(xs, [0.5 + 0.4 * i] * 2, color=_BAR_COLOR, linewidth=3.5, solid_capstyle="round")
    return figure
