"""Training on the part of each passage that bears on its question.

Most of a passage teaches nothing, so short crops give twice the examples in the same time.
"""

import numpy as np

from spanqa.args import TrainingConfig
from spanqa.data.batches import Windows
from spanqa.data.buckets import make_sorted_buckets
from spanqa.data.features import NO_ANSWER, Features, Match

ROWS_PER_CHUNK = 256
# Words more frequent than this, such as "the", say nothing of where a question points.
COMMON = 1e-3
JITTER = 0.5
# In a document of more than two windows, most of the task is to pass over the wrong ones.
DOCUMENT_DECOY_PROB = 0.3


class Cropper:
    def __init__(self, features: Features, settings: TrainingConfig) -> None:
        self.features, self.settings = features, settings
        words = features.token_words.astype(np.int64)
        frequencies = np.bincount(words)[words] / len(words)
        texts = np.repeat(np.arange(len(features.texts)), np.diff(features.text_offsets))
        _, indices, repeats = np.unique(
            texts * len(features.words) + words, return_inverse=True, return_counts=True
        )
        # What a token counts for if the question has it too. Its repeats in a text share that.
        self.weights = np.log(COMMON / frequencies).clip(0) / repeats[indices]

    def draw(
        self, questions: np.ndarray, longest: np.ndarray, random: np.random.Generator
    ) -> Windows:
        """One window for each question, drawn afresh for every epoch.

        longest: each one's limit, which only its answer can stretch.
        """
        settings, spans = self.settings, self.features.spans[questions]
        lengths = self.features.context_lengths[questions]
        crop_draws, decoy_draws = random.random((2, len(questions)))
        is_document = lengths > 2 * settings.para_limit
        is_short = crop_draws < settings.crop_prob
        is_decoy = decoy_draws < np.maximum(settings.decoy_prob, DOCUMENT_DECOY_PROB * is_document)
        answers = spans[:, 1] - spans[:, 0] + 1
        # The no-answer token makes a crop one longer. One that was all answer would teach nothing.
        crops = np.maximum(settings.crop_size - 1, answers + settings.crop_size // 2)
        sizes = np.where(is_short, np.minimum(crops, longest), longest)
        sizes = np.minimum(np.maximum(sizes, answers), lengths)

        start_indices, cropped = np.zeros_like(questions), np.flatnonzero(sizes < lengths)
        for bucket in make_sorted_buckets(lengths[cropped], ROWS_PER_CHUNK):
            rows = cropped[bucket]
            start_indices[rows] = self._choose_starts(
                questions[rows], sizes[rows], is_decoy[rows], random
            )
        return Windows(questions, start_indices, sizes)

    def _choose_starts(
        self,
        questions: np.ndarray,
        sizes: np.ndarray,
        is_decoy: np.ndarray,
        random: np.random.Generator,
    ) -> np.ndarray:
        """Choose a window that shares many rare words with the question, and holds the answer.

        A decoy misses the answer instead, where there is room to, and so teaches abstaining.
        """
        features = self.features
        lengths = features.context_lengths[questions, None]
        start_indices = np.arange(lengths.max())
        end_indices = start_indices + sizes[:, None]
        tokens = np.minimum(start_indices, lengths - 1)
        shared = features.matches[features.match_offsets[questions, None] + tokens] & Match.STEM > 0
        weights = self.weights[features.text_offsets[features.contexts[questions], None] + tokens]
        totals = np.pad((shared * weights).cumsum(1), ((0, 0), (1, 0)))
        evidence = np.take_along_axis(totals, np.minimum(end_indices, lengths), 1) - totals[:, :-1]

        start, end = features.spans[questions].T[..., None]
        fits = end_indices <= lengths
        holds = fits & ((start == NO_ANSWER) | ((start_indices < start) & (end <= end_indices)))
        misses = fits & ((end_indices < start) | (end <= start_indices))
        allowed = np.where((is_decoy & misses.any(1))[:, None], misses, holds)
        noise = random.gumbel(scale=JITTER, size=evidence.shape)
        return np.where(allowed, evidence + noise, -np.inf).argmax(1)
