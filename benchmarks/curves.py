"""python -m benchmarks.curves RUN ... --out F.png: dev F1 against minutes of training."""

from dataclasses import dataclass
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from spanqa.runs.directory import RunDirectory

PUBLISHED = {"Jiang and Yin's ensemble of six": 68.18, "CS224N starter, trained to the end": 60.61}


@dataclass(frozen=True)
class CurvesArgs:
    runs: tyro.conf.Positional[tuple[Path, ...]]
    out: Path


def main() -> None:
    args = tyro.cli(CurvesArgs)
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for directory in map(RunDirectory, args.runs):
        training, evaluations = (
            directory.read_settings().training,
            directory.read_metrics()["evaluations"],
        )
        minutes, f1 = ([row[name] for row in evaluations] for name in ("minutes", "F1"))
        axes.plot(minutes, f1, "o-", label=f"{minutes[-1]:.0f} minutes, seed {training.seed}")
    for name, score in PUBLISHED.items():
        axes.axhline(score, color="grey", linestyle=":")
        axes.text(0.99, score + 0.1, name, ha="right", transform=axes.get_yaxis_transform())
    axes.set(xlabel="Minutes of training", ylabel="Dev F1", xlim=(0, None))
    axes.legend(loc="center right")
    figure.savefig(args.out, dpi=120)


if __name__ == "__main__":
    main()
