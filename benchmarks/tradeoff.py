"""python -m benchmarks.tradeoff: dev F1 against the time of one question, as a table and a plot."""

import random
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

import tyro
from matplotlib.figure import Figure

from benchmarks.answering import WARM_UP, load_peer, load_spanqa, time_call
from benchmarks.measure import describe_cpu, print_table
from spanqa.data.examples import Example
from spanqa.data.questions import read_examples
from spanqa.evaluation.report.figures import COLOURS, use_report_style
from spanqa.runs.directory import is_hub_model
from spanqa.runs.loading import read_run_settings

KINDS = ("No pretrained encoder", "Pretrained encoder")


class Entry(NamedTuple):
    label: str
    run: Path
    f1: float
    span_f1: float

    @property
    def is_pretrained(self) -> bool:
        return read_run_settings(self.run).model.architecture == "transformer"


@dataclass(frozen=True, kw_only=True)
class TradeoffArgs:
    dev_file: Path
    """Its questions are timed."""
    reader: tyro.conf.UseAppendAction[list[tuple[str, Path, float, float]]]
    """A label, a run, and the F1 and span F1 that test.py gave it. Repeat for each reader."""
    out: Path
    questions: int = 200


def milliseconds(run: Path, examples: list[Example]) -> list[float]:
    """Medians: through Reader, and for a Hugging Face model called directly. They take turns."""
    sides = [load_spanqa(run), *([load_peer(run.as_posix())] if is_hub_model(run) else [])]
    times = [[time_call(side, [example]) for side in sides] for example in examples]
    return [1000 * median(timings) for timings in zip(*times[WARM_UP:], strict=True)]


def plot(entries: list[Entry], times: list[float], out: Path) -> None:
    figure = Figure((7, 4))
    axes = figure.subplots()
    for entry, time in zip(entries, times, strict=True):
        colour = COLOURS[entry.is_pretrained]
        axes.plot([time, time], [entry.f1, entry.span_f1], ":", color=colour)
        axes.plot(time, entry.f1, "o", color=colour, label=KINDS[entry.is_pretrained])
        axes.plot(time, entry.span_f1, "o", color=colour, markerfacecolor="white")
        axes.annotate(entry.label, (time, entry.f1), (7, -3), textcoords="offset points")
    handles, labels = axes.get_legend_handles_labels()
    kinds = dict(zip(labels, handles, strict=True))
    axes.legend(kinds.values(), kinds, loc="lower right")
    axes.set(xscale="log", xlim=(min(times) / 1.5, max(times) * 2.2))
    axes.set(xlabel="Milliseconds per question", ylabel="Dev F1 (hollow: span F1)")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.savefig(out, dpi=120)


def main() -> None:
    args = tyro.cli(TradeoffArgs, use_underscores=True)
    entries = list(map(Entry._make, args.reader))
    examples = random.Random(0).sample(read_examples(args.dev_file), WARM_UP + args.questions)
    times = [milliseconds(entry.run, examples) for entry in entries]
    rows = [
        [
            entry.label,
            f"{entry.f1:.2f}",
            f"{entry.span_f1:.2f}",
            *(f"{time:.1f}" for time in timings),
        ]
        for entry, timings in zip(entries, times, strict=True)
    ]
    print_table(["Reader", "F1", "Span F1", "One question, ms", "Called directly"], rows)
    print(f"\n{describe_cpu()}")
    with use_report_style():
        plot(entries, [timings[0] for timings in times], args.out)


if __name__ == "__main__":
    main()
