"""The coattention models written the textbook way, on the parameters of spanqa's.

As in the report, all positions are scored in one pass. LSTMs are packed, dropout is drawn for each
element, and every example goes through the whole Highway Maxout Network in every iteration.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.plain import PackedLSTM, PlainModel, pointers, run_packed, softmax
from spanqa.data.batches import Batch
from spanqa.layers.coattention import CoattentionEncoder
from spanqa.layers.pointing import DynamicDecoder
from spanqa.models.output import Output


def highway_maxout(layer: Any, u: Tensor, h: Tensor, u_s: Tensor, u_e: Tensor) -> Tensor:
    def maxout(x: Tensor) -> Tensor:
        return x.unflatten(-1, (layer.pool_size, -1)).max(-2).values

    r = torch.tanh(layer.summary(torch.cat([h, u_s, u_e], -1)))
    w1 = torch.cat([layer.first_from_token.weight, layer.first_from_summary.weight], 1)
    u_and_r = torch.cat([u, r[:, None].expand(-1, u.size(1), -1)], -1)
    m1 = maxout(F.linear(u_and_r, w1, layer.first_from_summary.bias))
    m2 = maxout(layer.second(m1))
    return maxout(layer.third(torch.cat([m1, m2], -1))).squeeze(-1)


def dynamic_decoder(layer: Any, u: Tensor, mask: Tensor, spans: Tensor) -> Output:
    rows = torch.arange(len(u), device=u.device)
    s, e, active = torch.zeros_like(rows), torch.zeros_like(rows), torch.ones_like(rows).bool()
    start, end, loss, state = (
        u.new_zeros(mask.shape),
        u.new_zeros(mask.shape),
        u.new_zeros(len(u)),
        None,
    )
    for iteration in range(layer.max_iterations):
        u_s, u_e = u[rows, s], u[rows, e]
        state = layer.cell(torch.cat([u_s, u_e], -1), state)
        alpha, beta = (
            highway_maxout(net, u, state[0], u_s, u_e) for net in (layer.start, layer.end)
        )
        output = pointers(alpha, beta, mask)
        loss = loss + active * output.loss(spans)
        start = torch.where(active[:, None], output.start, start)
        end = torch.where(active[:, None], output.end, end)
        moved = (start.argmax(1) != s) | (end.argmax(1) != e)
        s, e, active = start.argmax(1), end.argmax(1), active & (moved | (iteration == 0))
        if not active.any():
            break
    return Output(start, end, loss)


class PlainCoattention(PlainModel):
    def coattention(
        self, layer: Any, c: Tensor, q: Tensor, c_mask: Tensor, q_mask: Tensor
    ) -> Tensor:
        d, q = run_packed(layer.lstm.lstm, c, c_mask)[0], run_packed(layer.lstm.lstm, q, q_mask)[0]
        d, q = (
            torch.cat([x, s.expand(len(x), 1, -1)], 1)
            for x, s in zip((d, q), layer.sentinels, strict=True)
        )
        q = torch.tanh(layer.question_projection(q))
        affinity = d @ q.mT
        a_q = softmax(affinity, F.pad(c_mask, (0, 1), value=True)[:, :, None], 1)
        a_d = softmax(affinity, F.pad(q_mask, (0, 1), value=True)[:, None, :], 2)
        c_d = a_d @ torch.cat([q, a_q.mT @ d], -1)
        return self.lstm_for[layer.fusion](self.dropout(torch.cat([d, c_d], -1)[:, :-1]), c_mask)

    def baseline(self, layer: Any, c: Tensor, q: Tensor, c_mask: Tensor, q_mask: Tensor) -> Tensor:
        question_lstm, context_lstm = (
            PackedLSTM(x).lstm for x in (layer.question_lstm, layer.context_lstm)
        )
        _, (hidden, _) = run_packed(question_lstm, q, q_mask)
        return run_packed(context_lstm, c, c_mask, (hidden, hidden))[0]

    def forward(self, batch: Batch) -> Output:
        encoder, decoder, mask = self.model.encoder, self.model.decoder, batch.context.mask
        c, q = (
            self.dropout(self.model.words(batch.words[x.words]))
            for x in (batch.context, batch.question)
        )
        encode = self.coattention if isinstance(encoder, CoattentionEncoder) else self.baseline
        u = self.dropout(encode(encoder, c, q, mask, batch.question.mask))
        if isinstance(decoder, DynamicDecoder):
            return dynamic_decoder(decoder, u, mask, batch.spans)
        u_end = run_packed(decoder.lstm.lstm, u, mask)[0]
        return pointers(u @ decoder.start.weight[0], u_end @ decoder.end.weight[0], mask)
