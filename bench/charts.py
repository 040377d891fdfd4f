"""The charts of the docs."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.turns import Result

BLUE = "#2f7ed8"
GREY = "#777777"


def _save(figure: Figure, path: Path) -> None:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    # Text stays text, and equal figures give equal files.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pippin"}):
        figure.savefig(path, bbox_inches="tight", metadata={"Date": None, "Creator": None})


def draw_speedups(ratios: dict[str, float], path: Path) -> None:
    names = sorted(ratios, key=ratios.__getitem__)
    figure = Figure(figsize=(7, 1 + 0.26 * len(names)))
    axes = figure.subplots()
    colors = [BLUE if ratios[name] >= 1 else GREY for name in names]
    axes.bar_label(
        axes.barh(names, [ratios[name] for name in names], color=colors), fmt="%.2f", padding=3
    )
    axes.axvline(1, color="black", linewidth=1)
    axes.margins(y=0.01)
    axes.set_xlabel("pippin's speed over the fastest peer's")
    _save(figure, path)


def draw_budgets(
    lines: dict[str, list[tuple[float, float]]], peers: dict[str, Result], path: Path
) -> None:
    """Each line has points of (resident bytes, seconds)."""
    figure = Figure(figsize=(7, 4))
    axes = figure.subplots()
    for label, points in lines.items():
        axes.plot(
            [size / 1e6 for size, _ in sorted(points)],
            [time for _, time in sorted(points)],
            "o-",
            label=label,
        )
    for engine, result in peers.items():
        point = (result.resident_bytes / 1e6, result.median_seconds)
        axes.plot(*point, "s", color=GREY)
        axes.annotate(engine, point, xytext=(0, 7), textcoords="offset points", ha="center")
    axes.set_xscale("log")
    axes.set_xticks(ticks := [20, 50, 100, 200, 500, 1000], [str(tick) for tick in ticks])
    axes.set_ylim(bottom=0)
    axes.set_xlabel("peak resident memory of the process, MB")
    axes.set_ylabel("seconds for one picture")
    axes.legend(frameon=False)
    _save(figure, path)
