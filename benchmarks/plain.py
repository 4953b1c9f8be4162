"""The hybrid reader written the textbook way: the paper's formulas, token by token.

Every function here reads the parameters of the spanqa layer that it stands beside, so outputs and
gradients can be compared directly. LSTMs are packed, each token is embedded on its own, dropout is
drawn for each element, and skipped sublayers are really skipped.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from spanqa.data.batches import Batch, Tokens
from spanqa.layers.lstm import BiLSTM
from spanqa.models.output import Output


def softmax(scores: Tensor, mask: Tensor, dim: int = -1) -> Tensor:
    return scores.masked_fill(~mask, -1e30).softmax(dim)


def run_packed(lstm: Any, states: Tensor, mask: Tensor, initial: Any = None) -> tuple[Tensor, Any]:
    packed = pack_padded_sequence(states, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
    outputs, final = lstm(packed, initial)
    return pad_packed_sequence(outputs, batch_first=True, total_length=mask.size(1))[0], final


def pointers(start: Tensor, end: Tensor, mask: Tensor) -> Output:
    start, end = (scores.masked_fill(~mask, -1e30).log_softmax(-1) for scores in (start, end))
    return Output(start, end)


class PackedLSTM(nn.Module):
    """PyTorch's own bidirectional LSTM, on the parameters of a BiLSTM."""

    def __init__(self, layer: BiLSTM) -> None:
        super().__init__()
        sizes = layer.left_to_right.input_size, layer.left_to_right.hidden_size
        with torch.random.fork_rng(devices=[]):
            self.lstm = nn.LSTM(*sizes, batch_first=True, bidirectional=True)
        for suffix, direction in (("", layer.left_to_right), ("_reverse", layer.right_to_left)):
            for name, parameter in direction.named_parameters():
                setattr(self.lstm, name + suffix, parameter)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return run_packed(self.lstm, states, mask)[0]


def character_cnn(layer: Any, characters: Tensor) -> Tensor:
    weight = layer.convolution.weight.unflatten(1, (layer.kernel_size, -1)).transpose(1, 2)
    embedded = layer.embedding(characters.flatten(0, -2)).transpose(1, 2)
    pooled = F.conv1d(embedded, weight, layer.convolution.bias).relu().max(-1).values
    return pooled.unflatten(0, characters.shape[:-1])


def highway(layer: Any, x: Tensor) -> Tensor:
    for gate, transform in zip(layer.gates, layer.transforms, strict=True):
        g = torch.sigmoid(gate(x))
        x = g * F.relu(transform(x)) + (1 - g) * x
    return x


def embed(layer: Any, batch: Batch, tokens: Tokens) -> Tensor:
    config = layer.config
    parts = [layer.words(batch.words[tokens.words])]
    if config.use_characters:
        parts.append(character_cnn(layer.characters, batch.characters[tokens.words]))
    parts = [F.dropout(part, config.drop_prob, layer.training) for part in parts]
    if config.use_tags:
        parts += [layer.pos(tokens.pos), layer.ner(tokens.ner)]
    if config.use_matches:
        parts.append(tokens.matches.float())
    weight = torch.cat(
        [part.weight for part in (layer.word_projection, layer.token_projection) if part], 1
    )
    return highway(layer.highway, F.linear(torch.cat(parts, -1), weight))


def separable_convolution(layer: Any, x: Tensor, mask: Tensor) -> Tensor:
    x = (x * mask[..., None]).transpose(1, 2)
    x = F.conv1d(x, layer.depthwise.weight.squeeze(2), padding="same", groups=x.size(1))
    return (
        F.conv1d(x, layer.pointwise.weight[..., None], layer.pointwise.bias).relu().transpose(1, 2)
    )


def multi_head_attention(layer: Any, x: Tensor, mask: Tensor) -> Tensor:
    q, k, v = (
        part.unflatten(-1, (layer.num_heads, -1)).transpose(1, 2)
        for part in layer.query_key_value(x).chunk(3, -1)
    )
    weights = softmax(q @ k.mT / math.sqrt(q.size(-1)), mask[:, None, None, :])
    return layer.output((weights @ v).transpose(1, 2).flatten(2))


def feed_forward(layer: Any, x: Tensor, mask: Tensor) -> Tensor:
    return F.relu(layer.linear(x))


def qanet_block(layer: Any, x: Tensor, mask: Tensor) -> Tensor:
    _, length, width = x.shape
    positions, features = (
        torch.arange(length, device=x.device)[:, None],
        torch.arange(width, device=x.device),
    )
    angles = positions / 10_000 ** (2 * (features // 2) / width)
    x = x + torch.where(features % 2 == 0, angles.sin(), angles.cos())
    functions = [separable_convolution] * (len(layer.sublayers) - 2) + [
        multi_head_attention,
        feed_forward,
    ]
    survivals = layer.survival.tolist() if layer.training else [1.0] * len(functions)
    for function, sublayer, norm, survival in zip(
        functions, layer.sublayers, layer.norms, survivals, strict=True
    ):
        if torch.rand(()) < survival:
            x = x + function(sublayer, norm(x), mask) / survival
    return x


def bidaf_attention(layer: Any, c: Tensor, q: Tensor, c_mask: Tensor, q_mask: Tensor) -> Tensor:
    # The usual three terms: building [c; q; c ∘ q] for every pair would flatter the comparison.
    w_c, w_q, w_cq = layer.weight
    c_dropped, q_dropped = (F.dropout(x, layer.dropout.drop_prob, layer.training) for x in (c, q))
    s = (
        (c_dropped @ w_c)[:, :, None]
        + (q_dropped @ w_q)[:, None, :]
        + (c_dropped * w_cq) @ q_dropped.mT
    )
    s_rows, s_columns = softmax(s, q_mask[:, None, :], 2), softmax(s, c_mask[:, :, None], 1)
    a = s_rows @ q
    b = (s_rows @ s_columns.mT) @ c
    return torch.cat([c, a, c * a, c * b], -1)


def self_matching(layer: Any, lstm: nn.Module, g: Tensor, mask: Tensor) -> Tensor:
    w_q, w_k = layer.query_key.weight.chunk(2)
    q, k = F.relu(g @ w_q.T), F.relu(g @ w_k.T)
    v = softmax(q @ k.mT / math.sqrt(q.size(-1)), mask[:, None, :]) @ g
    return lstm(torch.cat([g, v], -1), mask)


def span_output(layer: Any, lstm: nn.Module, g: Tensor, m: Tensor, mask: Tensor) -> Output:
    m_end = F.dropout(lstm(m, mask), layer.dropout.drop_prob, layer.training)
    start = g @ layer.from_attention.weight[0] + m @ layer.start.weight[0]
    end = g @ layer.from_attention.weight[1] + m_end @ layer.end.weight[0]
    return pointers(start, end, mask)


class PlainModel(nn.Module):
    """packed: False keeps spanqa's dense BiLSTMs, for a quicker run of the same function."""

    def __init__(self, model: Any, packed: bool = True) -> None:
        super().__init__()
        self.model = model
        layers = [module for module in model.modules() if isinstance(module, BiLSTM)]
        self.lstm_for: dict[nn.Module, Any] = {
            layer: PackedLSTM(layer) if packed else layer for layer in layers
        }
        self.lstms = nn.ModuleList(self.lstm_for.values())

    def dropout(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.model.dropout.drop_prob, self.training)


class PlainHybrid(PlainModel):
    def encode(self, batch: Batch, tokens: Tokens) -> Tensor:
        x, encoder = embed(self.model.embedder, batch, tokens), self.model.encoder
        if isinstance(encoder, BiLSTM):
            return self.dropout(self.lstm_for[encoder](x, tokens.mask))
        return self.dropout(qanet_block(encoder, x, tokens.mask))

    def forward(self, batch: Batch) -> Output:
        model, mask = self.model, batch.context.mask
        c, q = self.encode(batch, batch.context), self.encode(batch, batch.question)
        g = m = bidaf_attention(model.attention, c, q, mask, batch.question.mask)
        if model.self_matching:
            m = self.dropout(
                self_matching(model.self_matching, self.lstm_for[model.self_matching.lstm], g, mask)
            )
        for layer in model.modelling:
            m = self.dropout(self.lstm_for[layer](m, mask))
        return span_output(model.output, self.lstm_for[model.output.lstm], g, m, mask)
