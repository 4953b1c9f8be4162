"""Hugging Face models, by hub name or directory, as runs. No code that comes with one is run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from spanqa.args import SUBWORD_LIMIT
from spanqa.data.subwords import Encoder, import_encoder_library
from spanqa.data.text import truncate_text
from spanqa.data.vocabulary import Vocabulary
from spanqa.errors import UserError, require
from spanqa.models.transformer import HUB_PRESET, TransformerModel, build_config
from spanqa.runs.decoding_config import deserialize_decoding
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.settings import RunSettings

HUB_SETTINGS = RunSettings(*HUB_PRESET, abstains=True, fingerprints={})
LABEL_KEYS = ("id2label", "label2id", "num_labels")
PROBE_CONTEXT = "Anna Lind opened the bakery in 1998. It sells 300 loaves a day in Oslo."
UNANSWERABLE_PROBES = ("Who invented the telescope?", "When did the war end?", "How tall is Ben?")
MIN_ABSTAINING_PROB = 0.01  # Such models give about 1e-7, and those of SQuAD 2.0 over 0.99.


def read_hub_model(name: str, needs_head: bool = True) -> LoadedModel:
    """needs_head: whether it must answer questions already. If not, a missing head is random."""
    transformers = import_encoder_library(
        "transformers", f"{name} is no run. As a Hugging Face model, it"
    )
    with _loading(name, transformers):
        stored = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).to_dict()
        # A classifier's labels would size the span head, which needs two outputs.
        stored = {key: value for key, value in stored.items() if key not in LABEL_KEYS}
        require(
            not stored.get("quantization_config"),
            f"{name} is quantised. Name the model that it was made from.",
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network, loading_info = transformers.AutoModelForQuestionAnswering.from_pretrained(
            name,
            config=build_config(stored),
            dtype=torch.float32,
            trust_remote_code=False,
            weights_only=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        encoder = _describe(name, stored, tokenizer)
    vocabulary = Vocabulary.from_encoder(encoder)
    _ = vocabulary.subword_tokenizer  # It refuses a layout that we cannot use.
    unloaded = [
        *loading_info["missing_keys"],
        *(key for key, *_ in loading_info["mismatched_keys"]),
    ]
    missing = [key for key in unloaded if "pooler" not in key]  # It is never read.
    require(
        not any(key.startswith(network.base_model_prefix) for key in missing),
        f"{name} lacks some of its encoder's weights. Get a whole copy.",
    )
    require(
        not (needs_head and missing),
        f"{name} has not learned to answer questions. Train it: "
        f"train --preset transformer --encoder {name}",
    )
    model = TransformerModel(HUB_SETTINGS.model, vocabulary, network)
    settings = replace(HUB_SETTINGS, abstains=bool(missing) or _can_abstain(network, tokenizer))
    return LoadedModel(settings, vocabulary, model, deserialize_decoding({}, settings))


@torch.no_grad()
def _can_abstain(network: Any, tokenizer: Any) -> bool:
    """No file says so. A model trained on SQuAD 1.1 does not prefer position 0 for any probe."""
    for question in UNANSWERABLE_PROBES:
        scores = network(
            **tokenizer(question, PROBE_CONTEXT, return_tensors="pt"), return_dict=True
        )
        start, end = scores.start_logits[0].softmax(0), scores.end_logits[0].softmax(0)
        if start[0] * end[0] > MIN_ABSTAINING_PROB:
            return True
    return False


def _describe(name: str, config: dict[str, Any], tokenizer: Any) -> Encoder:
    # Where a directory has no tokeniser, transformers makes one that knows only special tokens.
    require(
        tokenizer.is_fast and len(tokenizer) > len(tokenizer.all_special_ids),
        f"{name} has no tokeniser that gives offsets. Save one beside it as tokenizer.json.",
    )
    positions = config.get("max_position_embeddings", np.inf) - 2  # RoBERTa's count from 2.
    return Encoder(
        config={key: value for key, value in config.items() if not key.startswith("_")},
        tokenizer=tokenizer.backend_tokenizer.to_str(),
        inputs=list(tokenizer.model_input_names),
        longest=min(SUBWORD_LIMIT, tokenizer.model_max_length, positions),
    )


@contextmanager
def _loading(name: str, transformers: Any) -> Iterator[None]:
    """Keep transformers' reports to one line. A download still shows its size and progress."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    # Or a model with only .bin weights would start a job on the hub's conversion service.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # The hub's, tokenizers' and safetensors' have no common base.
        cause = truncate_text(" ".join(f"{type(error).__name__}: {error}".split()), 200)
        if "trust_remote_code" in str(error):
            cause = "It needs code of its own, which spanqa never runs."
        raise UserError(
            f"{name} is neither a run nor a Hugging Face model that loads. {cause}"
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
