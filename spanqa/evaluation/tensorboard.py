"""Curves and sample predictions for TensorBoard, plotted against the examples trained on."""

import re
from pathlib import Path
from typing import Self

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from spanqa.data.features import Features


class TensorBoardLogger:
    def __init__(self, directory: Path | None, examples_done: int = 0) -> None:
        """With no directory it writes nothing. Points that a crash left further on are hidden."""
        self.writer = (
            SummaryWriter(str(directory), purge_step=examples_done + 1) if directory else None
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.writer:
            self.writer.close()

    def add_scalars(self, split: str, examples: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            if self.writer and not name.endswith("total"):
                self.writer.add_scalar(f"{split}/{name}", value, examples)

    def add_hparams(self, flags: dict[str, object]) -> None:
        """SummaryWriter.add_hparams would open a second event file, with scalars of its own."""
        if self.writer and self.writer.file_writer:
            values = {k: v if isinstance(v, int | float) else str(v) for k, v in flags.items()}
            metrics = dict.fromkeys(["dev/F1", "dev/EM", "dev/span_F1", "dev/NLL"])
            for summary in hparams(values, metrics)[:2]:  # The third marks the run as ended.
                self.writer.file_writer.add_summary(summary)

    def add_histograms(self, group: str, examples: int, values: dict[str, np.ndarray]) -> None:
        for name, sample in values.items():
            if self.writer:
                self.writer.add_histogram(f"{group}/{name}", sample, examples)

    def add_samples(
        self, split: str, examples: int, features: Features, answers: list[str], count: int
    ) -> None:
        """The same questions every time, so that one can watch their answers change."""
        if not self.writer:
            return
        rows = np.random.default_rng(0).permutation(len(features))[:count]
        for number, row in enumerate(rows, 1):
            gold = " | ".join(dict.fromkeys(features.answers[row])) or "(no answer)"
            fields = {
                "Question": features.texts[features.questions[row]],
                "Context": features.texts[features.contexts[row]],
                "Answer": gold if features.is_labelled else "(withheld)",
                "Prediction": answers[row] or "(no answer)",
            }
            lines = [f"- **{name}:** {escape_markdown(value)}" for name, value in fields.items()]
            self.writer.add_text(f"{split}/sample_{number}", "\n".join(lines), examples)


def escape_markdown(text: str) -> str:
    """TensorBoard renders Markdown and HTML, but leaves character references alone."""
    one_line = " ".join(text.split())
    return re.sub(r"[\\`*_\[\]<>&|#!~]", lambda match: f"&#{ord(match[0])};", one_line)
