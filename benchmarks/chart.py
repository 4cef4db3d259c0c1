"""The picture of a report: time per step on the left, and every ratio against its target on the right."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .report import Report, duration, number

OURS = {"plain": "#9ecae1", "te.jit": "#3182bd", "te.fit": "#08306b"}


def _step_times(ax, step_times: dict) -> None:
    place, places, labels = 0, [], []
    for workload, times in step_times.items():
        ax.text(
            0.005, place, workload, transform=ax.get_yaxis_transform(), weight="bold", size=8, va="center"
        )
        for engine, seconds in times.items():
            place += 1
            bar = ax.barh(place, seconds, color=OURS.get(engine.split()[0], "#b0b0b0"))
            ax.bar_label(bar, [duration(seconds)], padding=3, size=8)
            places.append(place)
            labels.append(engine)
        place += 1.5
    everything = [seconds for times in step_times.values() for seconds in times.values()]
    ax.set(xscale="log", xlim=(min(everything) / 3, max(everything) * 6), ylim=(place - 0.5, -1))
    ax.set(title="Time per training step (shorter is better)", xlabel="seconds")
    ax.set_yticks(places, labels, size=8)


def _scores(ax, scores: list) -> None:
    colours = ["#3182bd" if score.margin >= 1 else "#e6550d" for score in scores]
    bars = ax.barh(range(len(scores)), [score.margin - 1 for score in scores], left=1, color=colours)
    cells = [f"{number(s.ratio)}× ({'≤' if s.at_most else '≥'} {s.target:g})" for s in scores]
    ax.bar_label(bars, cells, padding=3, size=8)
    ax.axvline(1, color="black", linewidth=0.8)
    margins = [1, *(score.margin for score in scores)]
    pad = 1.2 * (max(margins) / min(margins)) ** 0.3  # room for the labels
    ax.set(xscale="log", xlim=(min(margins) / pad, max(margins) * pad), ylim=(len(scores), -1))
    ax.set(title="Targets (right of the line is met)", xlabel="times better than the target")
    ax.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=FuncFormatter(lambda x, _: f"{x:g}")
    )
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_yticks(range(len(scores)), [score.label for score in scores], size=8)


def save(report: Report, path: Path) -> None:
    """Draw whichever of the two panels the report has figures for."""
    panels = [
        (draw, data) for draw, data in ((_step_times, report.step_times), (_scores, report.scores)) if data
    ]
    rows = max(len(report.scores), sum(len(times) + 1.5 for times in report.step_times.values()))
    figure = Figure((7.5 * len(panels), 1.5 + 0.18 * rows), layout="constrained")
    for ax, (draw, data) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels):
        draw(ax, data)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
