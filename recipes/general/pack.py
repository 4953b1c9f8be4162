"""Writing the trained LoRA factors as the adapter that the package ships."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.torch import save

from spanqa.data.features import Features
from spanqa.data.files import open_atomic
from spanqa.data.selection import select_held_out_questions
from spanqa.data.transfer import Download
from spanqa.evaluation.calibration import fit_calibration
from spanqa.inference.decoding import Predictions
from spanqa.inference.predictor import Predictor
from spanqa.inference.quantization import load_quantized_run
from spanqa.runs.decoding_config import DecodingConfig, deserialize_decoding, serialize_decoding
from spanqa.runs.directory import RunDirectory
from spanqa.runs.general import ADAPTER_SERIALIZER, Adapter
from spanqa.runs.settings import serialize_settings

FALSE_ANSWER_RATE = 0.25  # The share of held-out unanswerable questions that may get an answer.
FROZEN = re.compile(r"_embeddings\.weight$|\.original$")


def fit_decoding(
    decoding: DecodingConfig, held_out: Features, predictions: Predictions
) -> DecodingConfig:
    """Training fits both as if half of all questions had no answer, which suits only SQuAD 2.0."""
    margins = np.array([choice.margin for choice in predictions.choices])
    threshold = np.quantile(margins[~held_out.answerable], 1 - FALSE_ANSWER_RATE)
    calibration = fit_calibration(held_out, predictions, np.ones(len(held_out)))
    return replace(decoding, threshold=round(float(threshold), 1), calibration=calibration)


def predict_held_out(checkpoint: Path, data_dir: Path) -> tuple[Features, Predictions]:
    """In int8, as users run the model."""
    run, train = load_quantized_run(checkpoint), Features.load(data_dir, "train")
    held_out = train.take(select_held_out_questions(train, run.settings.training))
    return held_out, Predictor([run]).predict(held_out)


def write_adapter(
    directory: RunDirectory, data_dir: Path, base: Download, output_file: Path
) -> None:
    """Of the last step, since only the resume file holds the factors unmerged."""
    tensors, extra = directory.read_weights(directory.resume_path)
    weights = {
        name.removeprefix("average/").replace("parametrizations.weight.0.", "weight.lora_"): weight
        for name, weight in tensors.items()
        if name.startswith("average/") and not FROZEN.search(name)
    }
    settings, encoder = directory.read_settings(), directory.read_vocabulary().encoder
    checkpoint = directory.get_checkpoint_path(extra["progress"]["step"])
    decoding = deserialize_decoding({}, settings)
    decoding = fit_decoding(decoding, *predict_held_out(checkpoint, data_dir))
    assert encoder
    adapter = Adapter(
        serialize_settings(settings),
        serialize_decoding(decoding),
        encoder,
        list(base),
        np.frombuffer(save({name: weight.half() for name, weight in weights.items()}), np.uint8),
    )
    with open_atomic(output_file) as file:
        ADAPTER_SERIALIZER.write(file, adapter, compress=True)
