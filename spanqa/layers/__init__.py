"""Tensors in, tensors out. Sequences are batch first and padded on the right, and a mask is
True at real tokens. What a layer returns at padding is finite and otherwise unspecified.
"""

from spanqa.layers.attention import BiDAFAttention, SelfMatchingAttention
from spanqa.layers.blocks import GatedConvolution, Residual
from spanqa.layers.coattention import CoattentionEncoder
from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.embedding import CharacterCNN, Highway
from spanqa.layers.lstm import BiLSTM, ForwardLSTM
from spanqa.layers.masking import masked_log_softmax, masked_softmax
from spanqa.layers.maxout import HighwayMaxout
from spanqa.layers.output import SpanOutput
from spanqa.layers.pointing import DynamicDecoder
from spanqa.layers.qanet import MultiHeadAttention, QANetBlock, SeparableConvolution

__all__ = [
    "BiDAFAttention",
    "BiLSTM",
    "CharacterCNN",
    "CoattentionEncoder",
    "DynamicDecoder",
    "ForwardLSTM",
    "GatedConvolution",
    "Highway",
    "HighwayMaxout",
    "MultiHeadAttention",
    "QANetBlock",
    "Residual",
    "SelfMatchingAttention",
    "SeparableConvolution",
    "SpanOutput",
    "VariationalDropout",
    "masked_log_softmax",
    "masked_softmax",
]
