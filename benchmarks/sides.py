"""Running spanqa and its peers on the benchmark's files, each time in a new process."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.measure import Measurement, measure
from spanqa.args import Precision
from spanqa.data.files import read_json, write_json


@dataclass(frozen=True)
class Sides:
    questions: dict[str, Path]  # by split
    glove_file: Path
    checkout: Path
    work_dir: Path
    seconds: float
    precision: Precision

    def take_a_tenth(self) -> "Sides":
        """The same, with every tenth paragraph of each split."""
        directory = self.work_dir / "tenth"
        directory.mkdir(exist_ok=True)
        subsets = {split: directory / f"{split}.json" for split in self.questions}
        for split, path in self.questions.items():
            paragraphs = [p for article in read_json(path)["data"] for p in article["paragraphs"]]
            write_json(subsets[split], {"data": [{"paragraphs": paragraphs[::10]}]})
        return replace(self, questions=subsets, work_dir=directory)

    def setup(self, tagger: str) -> Measurement:
        flags = [f"--{split}_file={path}" for split, path in self.questions.items()]
        flags += [f"--glove_file={self.glove_file}", f"--data_dir={self.work_dir / tagger}"]
        return measure("-m", "spanqa", "setup_data", "--tagger", tagger, *flags)

    def get_model_flags(self, preset: str) -> list[str]:
        """Prepare the features that the preset reads, if need be, and return flags for train."""
        data_dir = self.work_dir / ("nltk" if preset == "paper" else "none")
        if not (data_dir / "vectors.npz").exists():
            self.setup(data_dir.name)
        return [f"--preset={preset}", f"--data_dir={data_dir}", "--device=cpu"]

    def steps(self, side: str, preset: str, seed: int) -> Measurement:
        if side == "starter":
            return self.starter("train", self.seconds, seed)
        flags = [*self.get_model_flags(preset), f"--seed={seed}", f"--precision={self.precision}"]
        return measure("-m", "benchmarks.steps", side, self.seconds, *flags)

    def prepare_test(self) -> None:
        """Write a run for `test`. Its speed does not depend on what it has learned."""
        shutil.rmtree(self.work_dir / "save/train/untrained-01", ignore_errors=True)
        flags = ["-n", "untrained", "--max_steps=1", *self.get_model_flags("bidaf")]
        measure("-m", "spanqa", "train", *flags, cwd=self.work_dir)

    def test(self) -> Measurement:
        flags = ["--load_path=save/train/untrained-01", "--data_dir=none", "--device=cpu"]
        return measure("-m", "spanqa", "test", "-n", "dev", *flags, cwd=self.work_dir)

    def starter_setup(self) -> Measurement:
        return self.starter("setup", *self.questions.values(), self.glove_file)

    def starter(self, task: str, *arguments: object) -> Measurement:
        directory = self.work_dir / "starter"
        directory.mkdir(exist_ok=True)
        if task != "setup" and not (directory / "data/dev_meta.json").exists():
            self.starter_setup()
        command = "-m", "benchmarks.starter", self.checkout, "cpu", task
        return measure(*command, *arguments, cwd=directory)
