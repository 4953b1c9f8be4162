"""The best checkpoint and early stopping, which a model that always abstains must not win."""

import random

from spanqa.training.history import History

ABSTAINING = {"F1": 52.1, "answered": 0.0}


def learning(f1):
    return {"F1": f1, "answered": 45.0}


def history(*evaluations, metric="F1"):
    counts = {"total": 100, "HasAns_total": 48}
    return History(
        metric,
        [
            {"step": step, "NLL": nll, **counts, **scores}
            for step, (nll, scores) in enumerate(evaluations, 1)
        ],
    )


def test_a_learning_model_beats_an_earlier_one_that_abstains():
    assert history((5, ABSTAINING), (4, learning(48)), (4.1, learning(47))).best["step"] == 2


def test_answering_a_handful_of_questions_is_still_abstaining():
    assert history((5, {"F1": 52.4, "answered": 2.0}), (4, learning(48))).best["step"] == 2


def test_when_all_abstain_the_last_is_best():
    assert history((4, ABSTAINING), (5, ABSTAINING)).best["step"] == 2


def test_a_collapse_at_the_end_is_not_best_but_progress_past_guessing_is():
    assert history((4, learning(50)), (6, ABSTAINING)).best["step"] == 1
    assert history((9, learning(3)), (5, ABSTAINING)).best["step"] == 2


def test_lower_is_better_for_nll():
    assert (
        history((4, learning(50)), (3, learning(49)), (3.5, learning(60)), metric="NLL").best[
            "step"
        ]
        == 2
    )


def test_patience_counts_only_once_nll_has_stalled_too():
    early = [(5, ABSTAINING), (4.5, ABSTAINING), (4, learning(50)), (3.9, learning(49))]
    assert history(*early).num_stalled == 0
    assert history(*early, (4, learning(51))).num_stalled == 0
    assert history(*early, (4, learning(49)), (4, ABSTAINING)).num_stalled == 2


def test_the_best_and_the_last_are_always_on_disk():
    draw = random.Random(0)
    for limit in [1, 2, 3] * 30:
        evaluations, on_disk = [], set()
        for step in range(1, 12):
            evaluations.append(
                (draw.uniform(3, 6), draw.choice([ABSTAINING, learning(draw.uniform(40, 60))]))
            )
            so_far = history(*evaluations)
            on_disk = (on_disk | {step}) & so_far.select_steps_to_keep(limit)
            assert {step, so_far.best["step"]} <= on_disk
            assert len(on_disk) <= max(limit, 2)
