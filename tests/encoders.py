"""Tiny Hugging Face models with random weights, made on the spot."""

import string

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from tests.helpers import MILL, filler

POSITIONS = 130
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": POSITIONS,
    "initializer_range": 0.3,
}


def word_pieces():
    """Short words are whole, and longer ones are spelled out."""
    text = " ".join([MILL, *filler(9)]).lower()
    marks = [*string.ascii_lowercase, *string.digits, *string.punctuation]
    words = sorted({word for word in text.split() if word.isalpha() and 1 < len(word) < 8})
    table = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *marks,
        *("##" + m for m in marks),
        *words,
    ]
    return transformers.BertTokenizer({piece: row for row, piece in enumerate(table)})


def byte_pairs(directory):
    learner = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    texts = [MILL, "It don't (rise 5%). " * 20, *filler(9)]
    learner.train_from_iterator(texts, 600, special_tokens=special, show_progress=False)
    learner.save_model(str(directory))
    return transformers.RobertaTokenizer.from_pretrained(directory)


def save_encoder(directory, kind="bert", head=True, **config_changes):
    torch.manual_seed(0)
    directory.mkdir(exist_ok=True)
    tokenizer = word_pieces() if kind == "bert" else byte_pairs(directory)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), **SIZES | config_changes
    )
    builder = transformers.AutoModelForQuestionAnswering if head else transformers.AutoModel
    builder.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
