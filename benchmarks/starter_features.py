"""Our features in the starter's layout, so that it can be timed without spaCy or GloVe's file."""

import json
from pathlib import Path

import numpy as np

from spanqa.data.features import Features
from spanqa.data.selection import select_for_training
from spanqa.data.vectors import WordVectors
from spanqa.data.vocabulary import NUM_RESERVED, Vocabulary
from spanqa.models import PRESETS

QUESTION_COUNT, CHAR_LIMIT = 20_000, 16


def write_starter_features(data_dir: Path, output_directory: Path) -> None:
    """A random sample of the training split. Both programs use row 0 as padding, 1 as unknown."""
    features, settings = Features.load(data_dir, "train"), PRESETS["bidaf"].training
    vocabulary = Vocabulary.build(features, WordVectors.load(data_dir))
    kept = select_for_training(features, settings).kept
    questions = np.random.default_rng(0).permutation(kept)[:QUESTION_COUNT]
    token_ids = vocabulary.get_token_ids(features.words)[features.token_words]
    arrays = {"ids": questions}
    arrays["y1s"], arrays["y2s"] = features.spans[questions].T - 1
    for name, texts, limit in (
        ("context", features.contexts, settings.para_limit),
        ("ques", features.questions, settings.ques_limit),
    ):
        padded = arrays[f"{name}_idxs"] = np.zeros((len(questions), limit), np.int32)
        for row, text in enumerate(texts[questions]):
            start, stop = features.text_offsets[text : text + 2]
            padded[row, : stop - start] = token_ids[start:stop]
        # Its loader collates the characters, but its model never reads their values.
        arrays[f"{name}_char_idxs"] = (padded > 0)[..., None].repeat(CHAR_LIMIT, 2)
    output_directory.mkdir()
    for split in ("train", "dev"):  # It loads dev at start-up, but no timing reaches it.
        np.savez(output_directory / f"{split}.npz", allow_pickle=False, **arrays)
    # The table is frozen, so its values do not affect the speed.
    shape = NUM_RESERVED + len(vocabulary.words), vocabulary.vectors.shape[1]
    table = np.random.default_rng(0).integers(-1, 2, shape)
    (output_directory / "word_emb.json").write_text(json.dumps(table.tolist()))
