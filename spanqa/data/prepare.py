"""Preparing a data directory: one feature file per split, and the word vectors that they need."""

import logging
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from spanqa.args import DEFAULT_WORD_WIDTH, SPLITS, SetupArgs, TrainingConfig
from spanqa.data import downloads
from spanqa.data.examples import Example, is_labelled
from spanqa.data.features import FEATURES_SERIALIZER, Features, get_features_path
from spanqa.data.featurize import featurize
from spanqa.data.files import check_replaceable, open_atomic
from spanqa.data.limits import infer_length_limits
from spanqa.data.npz import is_spanqa_npz
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.data.questions import read_examples
from spanqa.data.selection import select_for_training
from spanqa.data.tokens import load_tokenizer
from spanqa.data.transfer import fetch
from spanqa.data.vectors import (
    VECTORS_FILE,
    VECTORS_SERIALIZER,
    WordVectors,
    check_vectors,
    look_up,
    read_vectors,
)
from spanqa.errors import UserError, require

log = logging.getLogger(__name__)


def prepare(args: SetupArgs) -> str:
    """Write the data directory, and return a summary of it."""
    download_dir, vectors_path = args.data_dir / "downloads", args.data_dir / VECTORS_FILE
    for path in (vectors_path, *(get_features_path(args.data_dir, split) for split in SPLITS)):
        check_replaceable(path, "a file that setup_data wrote", is_spanqa_npz, "--data_dir")
    files = args.question_files or {
        split: fetch(download, download_dir)
        for split, download in downloads.DATASETS[args.dataset].items()
    }
    load_tokenizer(args.language)  # A wrong language is refused at once.
    examples = {split: read_examples(path) for split, path in files.items()}
    if "train" in files:
        require(is_labelled(examples["train"]), f"{files['train']} has no answers to train on.")
    kept: dict[str, Features] = {
        split: Features.load(args.data_dir, split)
        for split in SPLITS
        if split not in files and get_features_path(args.data_dir, split).exists()
    }
    if kept and "train" in files:
        flags = " and ".join(f"--{split}_file" for split in kept)
        require(
            not _replaces_questions(args.data_dir, examples["train"]),
            f"{args.data_dir} holds {' and '.join(kept)} features that belong to other training "
            f"questions. Add {flags}, or choose another --data_dir.",
        )
    # Runs that were trained here resume only with the same vectors.
    keeps_vectors = "train" in kept and vectors_path.exists()
    if keeps_vectors and (args.glove_file or args.glove_dim):
        log.warning(f"{vectors_path} stays as it is. To replace it, name --train_file too.")
    vector_file = None if keeps_vectors else _resolve_vector_file(args, download_dir)
    nltk_data = downloads.fetch_nltk_data(download_dir) if args.tagger == "nltk" else None
    args.data_dir.mkdir(parents=True, exist_ok=True)

    preprocessor = TextPreprocessor(args.tagger, args.spacy_model, nltk_data, args.language)
    fresh = {
        split: featurize(examples[split], preprocessor, args.num_workers, split) for split in files
    }
    if keeps_vectors:
        vectors = WordVectors.load(args.data_dir)
    elif vector_file:
        words = {word for features in (fresh | kept).values() for word in features.words}
        vectors = read_vectors(vector_file, args.glove_dim, words, args.num_common_words)
    else:
        vectors = WordVectors([], np.empty((0, args.glove_dim or DEFAULT_WORD_WIDTH), np.float16))

    # No old file is replaced until every new one is written.
    with ExitStack() as stack:
        if not keeps_vectors:
            VECTORS_SERIALIZER.write(
                file := stack.enter_context(open_atomic(vectors_path)), vectors
            )
            file.flush()
        for split, features in fresh.items():
            file = stack.enter_context(open_atomic(get_features_path(args.data_dir, split)))
            FEATURES_SERIALIZER.write(file, features)
            file.flush()
    return _format_summary(args.data_dir, fresh, kept, vectors)


def _replaces_questions(data_dir: Path, examples: list[Example]) -> bool:
    """Whether the directory has a training split with other questions than these."""
    try:
        train = Features.load(data_dir, "train")
    except UserError:  # It is missing or damaged.
        return False
    stored = zip(train.questions, train.contexts, strict=True)
    return [(train.texts[question], train.texts[context]) for question, context in stored] != [
        (example.question, example.context) for example in examples
    ]


def _resolve_vector_file(args: SetupArgs, download_dir: Path) -> Path | None:
    if args.glove_file is None:
        download = downloads.GLOVE_BY_WIDTH.get(args.glove_dim or DEFAULT_WORD_WIDTH)
        require(download, "GloVe has widths 50, 100, 200 and 300. Correct --glove_dim.")
        return fetch(download, download_dir) if download else None
    if args.glove_file.lower() == "none":
        return None
    check_vectors(Path(args.glove_file), args.glove_dim)
    return Path(args.glove_file)


def _format_summary(
    data_dir: Path, fresh: dict[str, Features], kept: dict[str, Features], vectors: WordVectors
) -> str:
    width = vectors.vectors.shape[1]
    rows = {word: row for row, word in enumerate(vectors.words)}
    source = f"{len(rows):,} words" if rows else "learned in training"
    lines = [f"Prepared {data_dir}", f"vectors: {source}, width {width}"]
    for split, features in (fresh | kept).items():
        unanswerable = len(features.labelled_rows) - features.answerable.sum()
        parts = [
            f"{len(features):,} questions on {len(np.unique(features.contexts)):,} paragraphs",
            f"{unanswerable:,} unanswerable" if features.is_labelled else "unlabelled",
        ]
        if rows and len(features.token_words):
            covered = look_up(features.words, rows, -1) >= 0
            parts.append(
                f"vector coverage {covered[features.token_words].mean():.1%} of tokens "
                f"and {covered[1:].mean():.1%} of distinct words"
            )
        lines.append(f"{split}{' (kept from before)' * (split in kept)}: {', '.join(parts)}")
    if "train" in fresh:
        train = fresh["train"]
        selection = select_for_training(train, infer_length_limits(TrainingConfig(), train))
        left_out = selection.describe_left_out(train)
        lines.append(
            f"Left out of training at train's default limits:{'' if left_out else ' nothing'}"
        )
        lines += [f"  {line}" for line in left_out]
    return "\n".join(lines)
