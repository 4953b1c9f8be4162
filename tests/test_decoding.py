"""Span search, windows and ensembles."""

import numpy as np
import pytest

from spanqa.inference.decoding import Prediction, decode
from spanqa.inference.ensemble import average, find_majority
from spanqa.inference.windows import join_windows, plan_windows


@pytest.mark.parametrize("seed", range(5))
def test_span_search_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    for _ in range(100):
        length, limit = random.integers(1, 25), random.integers(1, 30)
        # Few distinct values, so that ties are common.
        log_probs = -random.integers(0, 6, (2, 1 + length)).astype(np.float32)
        spans = [
            (i, j) for i in range(1, length + 1) for j in range(i, length + 1) if j - i + 1 <= limit
        ]
        start, end = max(spans, key=lambda span: log_probs[0, span[0]] + log_probs[1, span[1]])
        choice = decode(log_probs, limit, may_abstain=True)
        assert (choice.start, choice.end) == (start, end)
        assert choice.margin == log_probs[0, start] + log_probs[1, end] - log_probs[:, 0].sum()
        assert decode(log_probs, limit, may_abstain=False).margin == np.inf


def test_an_empty_context_has_no_span():
    assert decode(np.zeros((2, 1)), 15, may_abstain=False)[:2] == (0, 0)


@pytest.mark.parametrize("size", [1, 2, 7, 10])
def test_windows_cover_every_token_and_rejoin_in_place(size):
    lengths = np.array([0, 1, 7, 10, 11, 43])
    windows = plan_windows(lengths, np.arange(len(lengths)), np.full(len(lengths), size))
    assert windows.lengths.max() == size
    for question, length in enumerate(lengths):
        truth = np.log(np.random.default_rng(0).dirichlet(np.ones(1 + length), 2))
        selected = windows.take(np.flatnonzero(windows.questions == question))
        parts = [
            truth[:, [0, *range(1 + first, 1 + first + count)]]
            for first, count in zip(selected.start_indices, selected.lengths, strict=True)
        ]
        parts = [part - np.logaddexp.reduce(part, axis=1, keepdims=True) for part in parts]
        np.testing.assert_allclose(
            join_windows(parts, selected.start_indices, abstains=True), truth, atol=1e-9
        )


def window(*probabilities):
    return np.log(np.array([probabilities, probabilities]))


@pytest.mark.parametrize(("odds", "abstains"), [((0.3, 0.6, 0.1), False), ((0.6, 0.3, 0.1), True)])
def test_irrelevant_windows_neither_drown_an_answer_nor_add_up_to_one(odds, abstains):
    parts = [window(0.8, 0.1, 0.1)] * 20 + [window(*odds)] + [window(0.999, 0.0005, 0.0005)] * 20
    choice = decode(join_windows(parts, 2 * np.arange(41), abstains=True), 15, may_abstain=True)
    assert (choice.start, choice.end, choice.margin < 0) == (41, 41, abstains)


def test_a_model_that_never_abstains_is_not_judged_by_its_untrained_no_answer_score():
    parts = [window(1e-9, 0.5, 0.5), window(1e-3, 0.099, 0.9)]
    assert decode(join_windows(parts, np.array([0, 2]), abstains=False), 15, False).start == 4


def test_ensembles_average_probabilities_not_their_logs():
    averaged = average([window(0.9, 0.1), window(0.2, 0.8), window(0.1, 0.9)])
    np.testing.assert_allclose(np.exp(averaged), [[0.4, 0.6]] * 2, rtol=1e-6)


def test_the_majority_wins_and_probability_breaks_ties():
    def winner(*votes):
        return find_majority([Prediction(text, np.log(p)) for text, p in votes]).text

    assert winner(("Rome", 0.99), ("Oslo", 0.1), ("Oslo", 0.1)) == "Oslo"
    assert winner(("Rome", 0.99), ("", 0.1), ("", 0.1)) == ""
    assert winner(("Rome", 0.4), ("", 0.3), ("Oslo", 0.5)) == "Oslo"
