"""The rows of the CPU benchmark. Each alternates spanqa with its peer."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

from joblib import cpu_count

from benchmarks.measure import Measurement, measure
from benchmarks.sides import Sides
from spanqa.data.files import write_json
from spanqa.data.questions import read_examples

log = logging.getLogger(__name__)

RowName = Literal[
    "setup", "setup_nltk", "train_bidaf", "train_paper", "train_dcn", "test", "startup", "tenth"
]


class Result(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""
    memory: str = ""


def measure_peak_memory(*sides: list[Measurement]) -> str:
    peaks = [max(run.peak_bytes for run in runs) for runs in sides]
    return " / ".join(f"{peak / 1e9:.2f}" for peak in peaks) + " GB"


def wall_time(runs: list[Measurement]) -> float:
    return median(run.seconds for run in runs)


def rate(runs: list[Measurement]) -> float:
    return median(run.reported["rate"] for run in runs)


def compare_times(work: str, ours: list[Measurement], starter: list[Measurement]) -> Result:
    short, long = wall_time(ours), wall_time(starter)
    cells = f"{short:.1f} s", f"{long:.1f} s, starter", f"{long / short:.1f}x"
    return Result(work, *cells, measure_peak_memory(ours, starter))


@dataclass(frozen=True)
class Rows:
    sides: Sides
    rounds: int

    def setup(self) -> Iterator[Result]:
        sides = self.sides
        runs = self._alternate(lambda _: sides.setup("none"), lambda _: sides.starter_setup())
        yield compare_times("`setup_data.py --tagger none`", *runs)
        small, large = (
            sum(path.stat().st_size for path in (sides.work_dir / directory).iterdir()) / 1e6
            for directory in ("none", "starter/data")
        )
        cells = f"{small:,.0f} MB", f"{large:,.0f} MB, starter", f"{large / small:.1f}x"
        yield Result("Its disk space", *cells)

    def setup_nltk(self) -> Iterator[Result]:
        # One round: it runs for minutes, which evens out the noise.
        ours = self.sides.setup("nltk")
        taggers = measure("-m", "benchmarks.tagging", 10, *self.sides.questions.values())
        floor = taggers.reported["seconds"] / cpu_count()
        peer = f"{floor:.0f} s, NLTK alone over {cpu_count()} cores"
        cells = f"{ours.seconds:.0f} s", peer, f"{floor / ours.seconds:.1f}x"
        yield Result("`setup_data.py`", *cells, measure_peak_memory([ours]))

    def train_bidaf(self) -> Iterator[Result]:
        yield self._training("bidaf", "starter")

    def train_paper(self) -> Iterator[Result]:
        yield self._training("paper", "plain")

    def train_dcn(self) -> Iterator[Result]:
        yield self._training("dcn", "plain")
        flags = [*self.sides.get_model_flags("dcn"), "--precision=fp32"]
        step = measure("-m", "benchmarks.memory", *flags)
        yield Result(
            "A `dcn` step on 64 × 600 tokens at once", "", memory=measure_peak_memory([step])
        )

    def test(self) -> Iterator[Result]:
        sides = self.sides
        sides.prepare_test()
        sides.starter("checkpoint")
        runs = self._alternate(lambda _: sides.test(), lambda _: sides.starter("test"))
        yield compare_times("`test.py` on dev, `bidaf`", *runs)

    def startup(self) -> Iterator[Result]:
        dev, predictions = self.sides.questions["dev"], self.sides.work_dir / "predictions.json"
        write_json(predictions, {e.id: e.context[:20] for e in read_examples(dev)})
        for name, arguments in {"--help": [], "score": [dev, predictions]}.items():
            runs = [measure("-m", "spanqa", name, *arguments) for _ in range(3 * self.rounds)]
            yield Result(f"`spanqa {name}`", f"{wall_time(runs):.2f} s")

    def tenth(self) -> Iterator[Result]:
        """Beside the other rows, these show how time and memory grow with the data."""
        sides = self.sides.take_a_tenth()
        setup, steps = sides.setup("none"), sides.steps("spanqa", "bidaf", 0)
        sides.prepare_test()
        test = sides.test()
        for work, figure, run in (
            ("`setup_data.py --tagger none`", f"{setup.seconds:.1f} s", setup),
            ("training `bidaf`", f"{rate([steps]):.1f} examples/s", steps),
            ("`test.py`", f"{test.seconds:.1f} s", test),
        ):
            yield Result(f"A tenth of the data: {work}", figure, memory=measure_peak_memory([run]))

    def _training(self, preset: str, peer_name: str) -> Result:
        ours, peer = self._alternate(
            lambda seed: self.sides.steps("spanqa", preset, seed),
            lambda seed: self.sides.steps(peer_name, preset, seed),
        )
        fast, slow = rate(ours), rate(peer)
        cells = f"{fast:.1f} examples/s", f"{slow:.1f}, {peer_name}", f"{fast / slow:.1f}x"
        return Result(f"Training `{preset}`", *cells, measure_peak_memory(ours, peer))

    def _alternate(self, *sides: Callable[[int], Measurement]) -> list[list[Measurement]]:
        """Each side is given the number of the round, to use as its seed."""
        runs: list[list[Measurement]] = [[] for _ in sides]
        for number in range(self.rounds):
            for index, side in enumerate(sides):
                runs[index].append(side(number))
                log.info(f"round {number + 1}, side {index + 1}: {runs[index][-1]}")
        return runs
