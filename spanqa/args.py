"""The commands' flags and TrainingConfig. Field docstrings become --help."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple, get_args

from tyro.conf import FlagConversionOff, Positional, Suppress, UseAppendAction, arg

from spanqa.errors import require

Split = Literal["train", "dev", "test"]
TaggerName = Literal["nltk", "spacy", "none"]
DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "bf16"]

SPLITS: tuple[Split, ...] = get_args(Split)
DEFAULT_DATA_DIR = Path("data")
DEFAULT_WORD_WIDTH = 300
DEFAULT_SPACY_MODEL = "en_core_web_sm"
SUBWORD_LIMIT = 384
ENGLISH, ANY_LANGUAGE = "en", ""
EXPORT_SUFFIX = ".spanqa"
BUDGET_FLAGS = ("num_epochs", "max_steps", "max_minutes")


def require_at_least(minimum: int, config: object, names: str) -> None:
    for name in names.split():
        value = getattr(config, name)
        require(
            value is None or value >= minimum, f"--{name} must be at least {minimum}, not {value}."
        )


def require_positive(config: object, names: str) -> None:
    for name in names.split():
        value = getattr(config, name)
        require(value is None or 0 < value < math.inf, f"--{name} must be above 0, not {value}.")


def require_multiple(width: int, num_heads: int) -> None:
    require(
        width % num_heads == 0,
        f"Twice --hidden_size ({width}) must be a multiple of --num_heads ({num_heads}). "
        "Change one of them.",
    )


def require_fraction(config: object, names: str) -> None:
    for name in names.split():
        value = getattr(config, name)
        require(0 <= value < 1, f"--{name} must be at least 0 and below 1, not {value}.")


class ModelInputs(NamedTuple):
    """What a model reads besides words. A pretrained encoder's vocabulary adds sub-words."""

    char_limit: int = 0  # Batch.characters has this many columns.
    tags: bool = False  # Tokens.pos and Tokens.ner
    matches: bool = False  # Tokens.matches
    forms: bool = False  # Batch.forms
    memory_per_token: int = 1  # Relative to BiDAF. A CPU's micro-batches shrink by this factor.


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """What the network is. A run stores these, so later commands need none of them."""

    architecture: ClassVar[str]
    drop_prob: float = 0.2
    """Dropout probability."""

    def __post_init__(self) -> None:
        require_fraction(self, " ".join(self.dropout_flags))

    @property
    def inputs(self) -> ModelInputs:
        return ModelInputs()

    @property
    def dropout_flags(self) -> list[str]:
        """These may differ from those of --load_path."""
        return [field.name for field in fields(self) if field.name.endswith("drop_prob")]

    def get_pretrained_name(self) -> str | None:
        """The Hugging Face model that a new run starts from."""
        return None


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """How the network is trained. --resume can change only the budget and --patience."""

    num_epochs: int | None = 15
    """Passes over the data; negative for no limit. Any budget flag replaces all default ones."""
    max_steps: int | None = None
    """Budget in optimiser steps."""
    max_minutes: float | None = None
    """Budget in minutes, counting every evaluation but the last."""
    max_train_samples: int | None = None
    """Train on only this many questions, chosen at random."""
    max_eval_samples: int | None = None
    """Evaluate on only this many dev questions, and hold out no more than that."""
    batch_size: int = 64
    """Examples in a step, over all devices."""
    optimizer: Literal["adadelta", "adam", "adamw", "muon"] = "adadelta"
    """Adadelta and Adam keep their rate. The others warm up, then decay to the budget's end."""
    lr: float | None = None
    """Learning rate. None means 0.5 for Adadelta, 0.001 for Adam and 0.002 for AdamW and Muon.
    For a pretrained encoder it means 3e-5 at a width of 768, and four times that at half."""
    warmup_steps: int = 100
    """Steps over which the rate of AdamW or Muon rises."""
    l2_wd: float = 0.0
    """Weight decay: an L2 term for Adadelta and Adam, decoupled for AdamW and Muon."""
    lora_rank: int = 0
    """Above 0, train only an update of this rank to each linear layer of a loaded model."""
    max_grad_norm: float = 5.0
    """Gradients are clipped to this norm."""
    ema_decay: float = 0.999
    """Decay of the moving average of the weights, which is what is evaluated and saved."""
    eval_steps: int = 50_000
    """Training examples between evaluations."""
    metric_name: Literal["F1", "EM", "NLL"] = "F1"
    """The dev metric that picks the best checkpoint."""
    patience: int = 5
    """Stop after this many evaluations that improve neither that metric nor NLL; 0 never stops."""
    max_checkpoints: int = 5
    """Checkpoints to keep. The best and the last always stay."""
    seed: int = 224
    """Seeds the weights, dropout and the order of the data."""
    use_squad_v2: bool | None = None
    """Whether to learn to abstain. None means yes if any training question is unanswerable."""
    held_out: float = 0.0
    """Share of the training file set aside, in whole articles, to fit the no-answer threshold."""
    crop_prob: float = 0.0
    """Chance of training on a crop of a context."""
    crop_size: int = 64
    """Length of a crop, in tokens."""
    decoy_prob: float = 0.0
    """Chance that a crop avoids the answer, and so counts as unanswerable."""
    teacher_weight: float = 0.75
    """With --teacher, the share of the loss that follows it. The rest follows the answers."""
    teacher_temperature: float = 2.0
    """Above 1, the student learns more from the teacher's second choices."""
    para_limit: int = 400
    """Longest context trained on, in tokens, and the window in which longer ones are read."""
    ques_limit: int = 30
    """Longest question trained on, in tokens."""
    ans_limit: int | None = None
    """Longest answer trained on, in tokens. None means 30, or more if answers are long."""
    max_ans_len: int | None = None
    """Longest answer predicted, in tokens. None means 15, or enough for 95% of training answers."""
    use_windows: bool | None = None
    """Whether contexts over --para_limit train in windows, or are left out. None means windows if
    there are crops, or if over 5% of the contexts are that long."""

    def __post_init__(self) -> None:
        require_positive(self, "max_steps max_minutes batch_size lr max_grad_norm eval_steps")
        require_positive(self, "max_checkpoints para_limit ques_limit ans_limit max_ans_len")
        require_positive(self, "max_train_samples max_eval_samples")
        require_at_least(0, self, "warmup_steps l2_wd lora_rank patience seed")
        require_fraction(self, "ema_decay held_out crop_prob decoy_prob")
        require_at_least(2, self, "crop_size")
        require_positive(self, "teacher_weight teacher_temperature")
        require(self.teacher_weight <= 1, "--teacher_weight must be at most 1.")
        require(self.num_epochs != 0, "--num_epochs must be above 0, or negative for no limit.")

    def get_steps_per_epoch(self, question_count: int) -> int:
        return math.ceil(question_count / self.batch_size)

    def get_budget_used(self, step: int, steps_per_epoch: int, minutes: float) -> float:
        """From 0 to 1, by whichever budget is nearest its end."""
        return max(
            step / steps_per_epoch / (self.num_epochs or math.inf),
            step / (self.max_steps or math.inf),
            minutes / (self.max_minutes or math.inf),
        )

    @property
    def cuts_long_contexts(self) -> bool:
        return self.crop_prob > 0 if self.use_windows is None else self.use_windows

    @property
    def longest_answer(self) -> int:
        return self.max_ans_len or 15

    @property
    def longest_trained_answer(self) -> int:
        return self.ans_limit or 30

    @property
    def learning_rate(self) -> float:
        return self.lr or {"adadelta": 0.5, "adam": 1e-3}.get(self.optimizer, 2e-3)


QUICK_TRAINING = TrainingConfig(
    num_epochs=12,
    optimizer="muon",
    l2_wd=0.15,
    max_grad_norm=2.0,
    ema_decay=0.998,
    eval_steps=300_000,
    patience=0,
    held_out=0.03,
    crop_prob=0.85,
    decoy_prob=0.05,
    ques_limit=60,
)
"""Muon, crops and a fitted threshold: the recipe that several presets start from."""


class Preset(NamedTuple):
    model: ModelConfig
    training: TrainingConfig


@dataclass(frozen=True, kw_only=True)
class SetupArgs:
    """Download or read questions and word vectors, and write the features."""

    dataset: Literal["cs224n", "squad2", "squad1"] = "cs224n"
    """What to download: SQuAD 2.0 with the course's dev and test splits, SQuAD 2.0 with the
    official dev set, or SQuAD 1.1."""
    train_file: Path | None = None
    """Training questions: SQuAD JSON, Hugging Face rows, CSV or TSV. Once any file is named, none
    is downloaded."""
    dev_file: Path | None = None
    """Questions for evaluation during training. Without any, train sets some documents aside."""
    test_file: Path | None = None
    """Questions for test and ensemble, with or without answers."""
    glove_file: str | None = None
    """GloVe, word2vec or fastText text, or a .zip of it; "none" learns the vectors. By default
    GloVe is downloaded."""
    glove_dim: int | None = None
    """Width of the vectors. By default the file's own, or 300."""
    num_common_words: int = 100_000
    """Vectors kept from the top of the file, for words that no split contains."""
    language: str = ENGLISH
    """spaCy's code for the language of the text, such as de. It chooses the tokeniser."""
    tagger: TaggerName = "nltk"
    """Source of part-of-speech tags, entity types and lemmas."""
    spacy_model: str = DEFAULT_SPACY_MODEL
    """The pipeline, by name or directory, for --tagger spacy."""
    data_dir: Path = DEFAULT_DATA_DIR
    """Directory for the features and downloads."""
    num_workers: int | None = None
    """Tagging processes. By default one for each core."""

    def __post_init__(self) -> None:
        require_positive(self, "glove_dim")
        require(
            self.language == ENGLISH or (self.tagger != "nltk" and self.glove_file),
            f"NLTK's tags and the default vectors are English. With --language {self.language}, "
            "add --tagger none and a --glove_file in that language.",
        )
        require_at_least(0, self, "num_common_words num_workers")

    @property
    def question_files(self) -> dict[str, Path]:
        named = {"train": self.train_file, "dev": self.dev_file, "test": self.test_file}
        return {split: path for split, path in named.items() if path}


@dataclass(frozen=True, kw_only=True)
class ModelFileArgs:
    model_file: UseAppendAction[tuple[Path, ...]] = ()
    """A Python file that defines a model of your own. It is executed. Repeat it for several."""


@dataclass(frozen=True, kw_only=True)
class ThresholdArgs:
    threshold: float | None = None
    """Answer if the best span's log-probability beats no answer's by this much. Raise it for fewer
    wrong answers, lower it for fewer withheld ones. By default the model's own."""


@dataclass(frozen=True, kw_only=True)
class FeatureArgs(ModelFileArgs):
    data_dir: Path = DEFAULT_DATA_DIR
    """The directory that setup_data wrote."""
    device: DeviceName = "auto"
    """auto is CUDA when present, otherwise the CPU."""
    num_workers: int | None = None
    """Processes that assemble batches. By default 2 with CUDA, and none on the CPU."""

    def __post_init__(self) -> None:
        require_at_least(0, self, "num_workers")


@dataclass(frozen=True, kw_only=True)
class OutputArgs(FeatureArgs):
    name: Annotated[str, arg(aliases=["-n"])]
    """Names the output directory, NAME-01."""
    save_dir: Path = Path("save")
    """Runs go to its train/ directory, and results to test/."""
    num_visuals: int = 10
    """Sample predictions shown in TensorBoard."""

    def __post_init__(self) -> None:
        super().__post_init__()
        plain = self.name != "" and not set(str(self.name)) & set("/\\")
        require(
            plain,
            f"--name {self.name!r} is not a plain name. Choose the directory with --save_dir.",
        )
        require_at_least(0, self, "num_visuals")


@dataclass(frozen=True, kw_only=True)
class TrainArgs(OutputArgs):
    """Train a reader."""

    preset: str = ""
    """Chooses the model, and the defaults of the model and training options."""
    config: Path | None = None
    """Take those defaults from this settings.json of a run, to repeat it."""
    load_path: Path | None = None
    """Start from the model and weights of this run, checkpoint, export or Hugging Face model, or
    of "bundled"."""
    teacher: tuple[Path, ...] = ()
    """Also learn from the scores of this reader, or of these as an ensemble."""
    resume: bool = False
    """Continue the newest run of this name with its own settings, or start one if there is none.
    A larger budget extends a finished run."""
    precision: Precision = "auto"
    """auto trains in mixed bf16 where the hardware has it, otherwise in fp32."""
    cuda_graphs: FlagConversionOff[bool] = False
    """Replay each step as a CUDA graph. forward must not depend on a Python value that changes
    between steps."""
    model: FlagConversionOff[ModelConfig] = ModelConfig()
    training: FlagConversionOff[TrainingConfig] = TrainingConfig()
    argv: Suppress[tuple[str, ...]] = ()


@dataclass(frozen=True, kw_only=True)
class PredictionArgs(ThresholdArgs, FeatureArgs):
    split: Split = "dev"
    """The questions to answer."""
    batch_size: int = 64
    """Questions read at once."""
    max_ans_len: int | None = None
    """Longest answer predicted, in tokens. By default as in training."""
    use_squad_v2: bool | None = None
    """Whether to abstain. By default as in training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "batch_size max_ans_len")


@dataclass(frozen=True, kw_only=True)
class EvaluationArgs(PredictionArgs, OutputArgs):
    sub_file: str = "submission.csv"
    """The leaderboard file is named SPLIT_SUB_FILE."""
    top_k: int | None = None
    """Also write nbest.json, with this many spans for each question."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "top_k")
        require(not set(self.sub_file) & set("/\\"), "--sub_file takes a file name, not a path.")


@dataclass(frozen=True, kw_only=True)
class TestArgs(EvaluationArgs):
    """Evaluate a run and write its submission."""

    load_path: Path | None = None
    """A run directory, meaning its best checkpoint, one checkpoint in it, an export or a Hugging
    Face model. By default the bundled model."""


@dataclass(frozen=True, kw_only=True)
class EnsembleArgs(EvaluationArgs):
    """Evaluate several runs together and write their submission."""

    load_paths: tuple[Path, ...]
    """Run directories, checkpoints, exports or Hugging Face models, in any mix."""
    vote: bool = False
    """Take a majority vote instead of averaging probabilities."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.load_paths, "--load_paths needs at least one run.")


@dataclass(frozen=True, kw_only=True)
class ReportArgs(PredictionArgs):
    """Analyse a run's errors in one HTML file."""

    load_path: Path | None = None
    """A run directory, meaning its best checkpoint, one checkpoint in it, an export or a Hugging
    Face model. By default the bundled model."""
    compare: Path | None = None
    """A second run, to show beside the first."""
    ids: tuple[str, ...] = ()
    """The questions that get attention heat maps. By default one error of each kind."""
    out: Path = Path("report.html")
    """The page. For NAME.html, its figures are also saved in NAME-figures/."""
    figure_format: Literal["png", "svg", "pdf"] = "png"
    """Of the saved figures."""

    def __post_init__(self) -> None:
        super().__post_init__()
        is_page = self.out.suffix.lower() in (".html", ".htm") and not self.out.is_dir()
        require(is_page, f"--out takes the name of an .html file, not {self.out}.")


@dataclass(frozen=True, kw_only=True)
class ExportArgs(ModelFileArgs):
    """Write a run as one small file, which can be named wherever a run can."""

    load_path: Path
    """A run directory, meaning its best checkpoint, or one checkpoint in it."""
    out: Path
    """The file, NAME.spanqa."""

    def __post_init__(self) -> None:
        is_export = self.out.suffix.lower() == EXPORT_SUFFIX and not self.out.is_dir()
        require(is_export, f"--out takes the name of a {EXPORT_SUFFIX} file, not {self.out}.")


@dataclass(frozen=True, kw_only=True)
class ReaderArgs(ThresholdArgs, ModelFileArgs):
    load_path: UseAppendAction[tuple[Path, ...]] = ()
    """A run directory, a checkpoint, an export or a Hugging Face model. Repeat the flag for an
    ensemble. By default "general". "bundled" is smaller and faster, and needs no download."""
    device: DeviceName = "cpu"
    """auto is CUDA when present, otherwise the CPU."""
    spacy_model: str = DEFAULT_SPACY_MODEL
    """The pipeline, for a run that reads the tags of --tagger spacy."""


@dataclass(frozen=True, kw_only=True)
class AskArgs(ReaderArgs):
    """Answer a question from files, directories or standard input."""

    question: Annotated[Positional[str], arg(metavar="QUESTION")] = ""
    """In quotes. With --interactive it can be left out."""
    files: Annotated[Positional[tuple[Path, ...]], arg(metavar="FILE ...")] = ()
    """Text, Markdown, HTML, Word or PDF files, or directories. By default standard input."""
    top_k: int = 1
    """How many distinct answers to show."""
    json: bool = False
    """Print one line of JSON for each question."""
    interactive: bool = False
    """Keep the documents loaded, and take further questions from standard input."""

    def __post_init__(self) -> None:
        require_positive(self, "top_k")


@dataclass(frozen=True, kw_only=True)
class PredictArgs(ReaderArgs):
    """Answer every question of a file."""

    file: Positional[Path]
    """Questions, with or without answers: SQuAD JSON, Hugging Face rows, CSV or TSV."""
    out: Path
    """A JSON object of answers by id, or for NAME.csv the leaderboard's CSV."""
    device: DeviceName = "auto"
    """auto is CUDA when present, otherwise the CPU."""

    def __post_init__(self) -> None:
        require(
            not self.out.is_dir(), f"--out takes the name of a file, and {self.out} is a directory."
        )


@dataclass(frozen=True, kw_only=True)
class ServeArgs(ReaderArgs):
    """Serve a web page that answers questions about pasted or uploaded text."""

    host: str = "127.0.0.1"
    """The address to listen on. The page has no login, so others can use it on any but this."""
    port: int = 7860

    def __post_init__(self) -> None:
        require(0 < self.port < 2**16, f"--port must be from 1 to 65535, not {self.port}.")


@dataclass(frozen=True, kw_only=True)
class TableArgs:
    format: Literal["markdown", "csv", "latex"] = "markdown"
    """Of the printed table."""


@dataclass(frozen=True, kw_only=True)
class CompareArgs(TableArgs):
    """Print the settings in which runs differ, and their best dev scores. Seeds share a row."""

    runs: Annotated[Positional[tuple[Path, ...]], arg(metavar="RUN ...")]
    """Run directories."""


@dataclass(frozen=True, kw_only=True)
class SweepArgs(TableArgs):
    """Train every combination of some flags' values, one run per GPU, and compare them. Any other
    option, such as -n NAME, goes to train."""

    grid: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="FLAG=A,B")] = ()
    """A flag of train and its values, such as lr=0.3,0.5. Repeat it for each flag."""


@dataclass(frozen=True, kw_only=True)
class SeedsArgs:
    """Train several seeds, one per GPU, and ensemble them. Any other option goes to train."""

    num_seeds: int = 6
    """How many runs. Their seeds count up from --seed."""

    def __post_init__(self) -> None:
        require_positive(self, "num_seeds")


@dataclass(frozen=True, kw_only=True)
class AblationArgs(SeedsArgs):
    """Train each row of the paper's Table 1, and --num_seeds of the last to ensemble. Any other
    option, such as a budget, goes to train."""


@dataclass(frozen=True)
class ScoreArgs:
    """Score predictions as the official SQuAD 2.0 script does."""

    gold: Positional[Path]
    """Questions with answers: SQuAD JSON, Hugging Face rows, CSV or TSV."""
    predictions: Positional[Path]
    """A JSON object of answers by id, or a leaderboard CSV."""
    na_prob_file: Path | None = None
    """No-answer probabilities by id, such as test's na_probs.json. Adds the best thresholds."""


DEMO_PASSAGES = {"train": 800, "dev": 40, "test": 100}
DEMO_SETUP_FLAGS = "--glove_file none --glove_dim 32 --tagger none"
DEMO_TRAIN_FLAGS = (
    "--use_tags False --hidden_size 32 --char_dim 16 --char_channels 32 --num_heads 2 "
    "--optimizer adamw --lr 0.004 --drop_prob 0.1 --batch_size 32 --max_steps 600 --eval_steps 4800"
)


@dataclass(frozen=True, kw_only=True)
class DemoArgs:
    """Prepare, train, evaluate and submit on a small built-in corpus, with no download."""

    out: Path = Path("demo")
    """Directory for the corpus, its features, the run and the results."""
