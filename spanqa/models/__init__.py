"""The models, and what a model of one's own is built from."""

from spanqa.args import QUICK_TRAINING, ModelConfig, ModelInputs, Preset, TrainingConfig
from spanqa.data.batches import Batch, Tokens
from spanqa.data.vocabulary import Vocabulary
from spanqa.models.base import Model
from spanqa.models.dcn import CoattentionConfig, CoattentionModel
from spanqa.models.fast import FastConfig, FastModel
from spanqa.models.hybrid import HybridConfig, HybridModel
from spanqa.models.output import Output
from spanqa.models.registry import ARCHITECTURES, PRESETS, build_model, register_model_files
from spanqa.models.starter import BiDAF
from spanqa.models.transformer import TransformerConfig, TransformerModel
from spanqa.models.word_table import build_word_table

__all__ = [
    "ARCHITECTURES",
    "PRESETS",
    "QUICK_TRAINING",
    "Batch",
    "BiDAF",
    "CoattentionConfig",
    "CoattentionModel",
    "FastConfig",
    "FastModel",
    "HybridConfig",
    "HybridModel",
    "Model",
    "ModelConfig",
    "ModelInputs",
    "Output",
    "Preset",
    "Tokens",
    "TrainingConfig",
    "TransformerConfig",
    "TransformerModel",
    "Vocabulary",
    "build_model",
    "build_word_table",
    "register_model_files",
]
