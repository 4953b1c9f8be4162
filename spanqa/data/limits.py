"""The training settings that follow the data unless they are given."""

from dataclasses import replace

import numpy as np

from spanqa.args import TrainingConfig
from spanqa.data.features import NO_ANSWER, Features

INFERRED_LIMITS = ("use_windows", "ans_limit", "max_ans_len")
# SQuAD is within both, so the published recipes stay unchanged.
ANSWERS_COVERED, CONTEXTS_COVERED = 0.95, 0.95


def infer_length_limits(
    settings: TrainingConfig, features: Features, loaded: TrainingConfig | None = None
) -> TrainingConfig:
    """loaded: the settings of the model that training starts from, whose limits never shrink."""
    start, end = features.spans[features.spans[:, 0] > NO_ANSWER].T
    usual = int(np.quantile(end - start + 1, ANSWERS_COVERED, method="higher")) if len(end) else 0
    max_ans_len = settings.max_ans_len or max((loaded or settings).longest_answer, usual)
    ans_limit = settings.ans_limit or max(settings.longest_trained_answer, 2 * usual)
    fitting = (features.context_lengths <= settings.para_limit).mean()
    too_many = settings.use_windows is None and bool(fitting < CONTEXTS_COVERED)
    use_windows = settings.cuts_long_contexts or too_many
    return replace(settings, use_windows=use_windows, ans_limit=ans_limit, max_ans_len=max_ans_len)
