"""Shrink a data directory to carry it to a GPU host: python -m benchmarks.pack DATA_DIR OUT."""

from pathlib import Path

import numpy as np
import tyro

from spanqa.args import SPLITS
from spanqa.data.features import FEATURES_SERIALIZER, Features, get_features_path
from spanqa.data.files import open_atomic
from spanqa.data.vectors import VECTORS_FILE, VECTORS_SERIALIZER, WordVectors, look_up


def pack(data_dir: Path, out: Path, /, megabytes: float = 35) -> None:
    """Compress the splits whole, and keep as many of their commonest words' vectors as fit.

    Args:
        data_dir: The directory that setup_data wrote.
        out: A new directory, which serves as --data_dir.
        megabytes: The most that it may hold.
    """
    vectors = WordVectors.load(data_dir)
    rows = {word: row for row, word in enumerate(vectors.words)}
    uses = np.zeros(len(rows))
    out.mkdir(parents=True)
    for split in filter(lambda split: get_features_path(data_dir, split).exists(), SPLITS):
        features = Features.load(data_dir, split)
        with open_atomic(get_features_path(out, split)) as file:
            FEATURES_SERIALIZER.write(file, features, compress=True)
        token_rows = look_up(features.words, rows, -1)[features.token_words]
        uses += np.bincount(token_rows[token_rows >= 0], minlength=len(rows))

    room = megabytes * 1e6 - sum(path.stat().st_size for path in out.iterdir())
    commonest = np.argsort(-uses, kind="stable")
    # An upper bound on each word's bytes, since compression only helps.
    costs = np.cumsum(
        [vectors.vectors[row].nbytes + len(vectors.words[row].encode()) + 4 for row in commonest]
    )
    keep = commonest[costs < room - 1000]
    if room < 0 or (rows and not len(keep)):
        raise SystemExit(f"The features alone exceed {megabytes} MB. Raise --megabytes.")
    with open_atomic(out / VECTORS_FILE) as file:
        VECTORS_SERIALIZER.write(
            file,
            WordVectors([vectors.words[row] for row in keep], vectors.vectors[keep]),
            compress=True,
        )
    size = sum(path.stat().st_size for path in out.iterdir()) / 1e6
    share = uses[keep].sum() / max(uses.sum(), 1)
    print(f"{out}: {size:.1f} MB; {len(keep):,} vectors cover {share:.1%} of the known tokens")


if __name__ == "__main__":
    tyro.cli(pack, use_underscores=True)
