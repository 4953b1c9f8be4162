"""A teacher's scores for the training questions, and what they ask of a student in a window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanqa.data.features import NO_ANSWER
from spanqa.data.npz import NpzSerializer

TOP_POSITION_COUNT = 16


@dataclass
class TeacherScores:
    """The likeliest starts and ends, and no answer: each (questions, 2, TOP_POSITION_COUNT)."""

    positions: np.ndarray
    log_probs: np.ndarray  # float16, and -inf where a context has too few positions

    @staticmethod
    def keep_best(log_probs_by_question: Sequence[np.ndarray]) -> "TeacherScores":
        """log_probs_by_question: for each question, (2, 1 + context length)."""
        positions = np.full((len(log_probs_by_question), 2, TOP_POSITION_COUNT), NO_ANSWER)
        log_probs = np.full(positions.shape, -np.inf, np.float16)
        for row, scores in enumerate(log_probs_by_question):
            best = 1 + np.argsort(-scores[:, 1:], kind="stable")[:, : TOP_POSITION_COUNT - 1]
            used = 1 + best.shape[1]
            positions[row, :, 1:used] = best
            kept = np.take_along_axis(scores, positions[row, :, :used], 1)
            log_probs[row, :, :used] = kept.clip(min=np.finfo(np.float16).min)
        return TeacherScores(positions.astype(np.min_scalar_type(positions.max())), log_probs)

    @staticmethod
    def concatenate(parts: Sequence["TeacherScores"]) -> "TeacherScores":
        return TeacherScores(
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.log_probs for part in parts]),
        )

    def set_unanswerable(self, questions: np.ndarray) -> None:
        self.log_probs[questions] = -np.inf
        self.log_probs[questions, :, 0] = 0

    def get_window_targets(
        self, questions: np.ndarray, start_indices: np.ndarray, lengths: np.ndarray, size: int
    ) -> np.ndarray:
        """(windows, 2, size) log-probabilities. An answer outside a window is no answer in it."""
        indices = self.positions[questions].astype(int) - start_indices[:, None, None]
        indices[(indices < 1) | (indices > lengths[:, None, None])] = NO_ANSWER
        rows, pointers, _ = np.indices(indices.shape, sparse=True)
        targets = np.full((len(questions), 2, size), -np.inf, np.float32)
        np.logaddexp.at(targets, (rows, pointers, indices), self.log_probs[questions])
        return targets


TEACHER_SERIALIZER = NpzSerializer(TeacherScores, "positions log_probs")
