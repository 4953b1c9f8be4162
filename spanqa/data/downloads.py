"""The public files that setup_data fetches, pinned by checksum."""

import tempfile
import zipfile
from pathlib import Path

from spanqa.args import DEFAULT_DATA_DIR
from spanqa.data.transfer import Download, fetch
from spanqa.errors import require

GLOVE_MIRROR = "https://huggingface.co/stanfordnlp/glove/resolve/main"
SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
CS224N = "https://raw.githubusercontent.com/chrischute/squad/85623adeb9e6639f145081fea9cae2d8f3a26379/data"
NLTK = "https://raw.githubusercontent.com/nltk/nltk_data/550b6625bcef1f2abff2ff770a5a0d272c9c6b2a/packages"

SQUAD2_TRAIN = Download(
    f"{SQUAD}/train-v2.0.json",
    42,
    "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002",
)
DATASETS = {
    "cs224n": {
        "train": SQUAD2_TRAIN,
        "dev": Download(
            f"{CS224N}/dev-v2.0.json",
            2,
            "e67e5969b6dc6c1642154740806b79263b77fc048c7c11ee60d534eb48ef81e8",
        ),
        "test": Download(
            f"{CS224N}/test-v2.0.json",
            1,
            "236eb1109ecfa6196db7e9a5a7cfb6011e54548fd3e68be4fb298895f33ce898",
        ),
    },
    "squad2": {
        "train": SQUAD2_TRAIN,
        "dev": Download(
            f"{SQUAD}/dev-v2.0.json",
            4,
            "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8",
        ),
    },
    "squad1": {
        "train": Download(
            f"{SQUAD}/train-v1.1.json",
            30,
            "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
        ),
        "dev": Download(
            f"{SQUAD}/dev-v1.1.json",
            5,
            "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
        ),
    },
}
GLOVE_840B = Download(
    "https://nlp.stanford.edu/data/glove.840B.300d.zip",
    2177,
    "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
    Download(  # The mirror's archives are packed differently.
        f"{GLOVE_MIRROR}/glove.840B.300d.zip",
        2177,
        "9641ef45628fd8c5c0bc555c8944f7bad7bce36ae7be3cafff0bb109fe60883e",
        member="glove.840B.300d.txt",
    ),
)
GLOVE_6B = Download(
    "https://nlp.stanford.edu/data/glove.6B.zip",
    862,
    "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
    Download(
        f"{GLOVE_MIRROR}/glove.6B.zip",
        862,
        "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
    ),
)
GLOVE_BY_WIDTH = {50: GLOVE_6B, 100: GLOVE_6B, 200: GLOVE_6B, 300: GLOVE_840B}
NLTK_PACKAGES = {
    name: Download(f"{NLTK}/{name}.zip", megabytes, sha256)
    for name, megabytes, sha256 in [
        (
            "taggers/averaged_perceptron_tagger_eng",
            2,
            "6025f530624335c67d6547d44757b357b4e79bae030a0383e9887a92c1718f0b",
        ),
        (
            "chunkers/maxent_ne_chunker_tab",
            5,
            "1370234c7770045d0c50f41e08bc627ec92450324a946de14b93cd7d5e362a86",
        ),
        ("corpora/words", 1, "54ed02917d6771dcc3e8141218960d020947f7f2ccfd9ac9b320979349746015"),
        ("corpora/wordnet", 11, "cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59"),
    ]
}


def list_missing_nltk_packages() -> list[str]:
    import nltk

    def installed(resource: str) -> bool:
        try:
            nltk.data.find(resource)
        except LookupError:
            return False
        return True

    # NLTK's own downloader leaves WordNet zipped.
    return [
        name for name in NLTK_PACKAGES if not (installed(f"{name}/") or installed(f"{name}.zip"))
    ]


def find_nltk_data() -> Path | None:
    """The directory in which setup_data leaves what NLTK lacks. Nothing is downloaded."""
    root, missing = (
        (DEFAULT_DATA_DIR / "downloads/nltk_data").resolve(),
        list_missing_nltk_packages(),
    )
    require(
        all((root / name).exists() for name in missing),
        "This run reads NLTK's tags, and NLTK's data is missing. Set NLTK_DATA to the "
        "downloads/nltk_data directory that setup_data wrote. NLTK skips one that other accounts "
        "can write to: chmod -R go-w mends that.",
    )
    return root if missing else None


def fetch_nltk_data(directory: Path) -> Path | None:
    """Unpack the packages that NLTK lacks, and return the directory to add to its search path."""
    root = (directory / "nltk_data").resolve()
    missing = list_missing_nltk_packages()
    for name in missing:
        target = root / name
        if target.exists():
            continue
        archive_path = fetch(NLTK_PACKAGES[name], directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=root) as staging,
            zipfile.ZipFile(archive_path) as archive,
        ):
            archive.extractall(staging)
            # NLTK refuses data that other accounts can write to, whatever the umask allowed.
            for path in [root, target.parent, *Path(staging).rglob("*")]:
                path.chmod(0o755 if path.is_dir() else 0o644)
            Path(staging, target.name).rename(target)
    return root if missing else None
