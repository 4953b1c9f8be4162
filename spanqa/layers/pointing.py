"""The dynamic pointing decoder, and the baseline decoder that it is compared with.

Both map an encoding, (batch, length, 2 * hidden_size), and its mask to Iterations.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from spanqa.layers.lstm import ForwardLSTM
from spanqa.layers.masking import masked_log_softmax
from spanqa.layers.maxout import HighwayMaxout

# Finished rows are dropped in groups, since each new batch size costs a kernel of its own.
ROWS_PER_DROP = 8


class Iterations(NamedTuple):
    log_probs: Tensor  # (batch, iterations, 2, length): start and end
    counts: Tensor  # (batch,): how many of the iterations each example took part in


class ActiveRows(NamedTuple):
    """What the dynamic decoder holds for the rows of a batch that it still works on."""

    rows: Tensor  # (rows,): their places in the batch
    encoding: Tensor  # (rows, length, 2 * hidden_size)
    mask: Tensor  # (rows, length)
    start_term: Tensor  # (rows, length, pool_size * hidden_size): the u_t half of W1's product
    end_term: Tensor
    hidden: Tensor  # (rows, hidden_size): the LSTM's state
    memory: Tensor
    guess: Tensor  # (rows, 2)
    moving: Tensor  # (rows,): False once a row has repeated its guess

    def drop_finished(self) -> "ActiveRows":
        needed = -(-int(self.moving.sum()) // ROWS_PER_DROP) * ROWS_PER_DROP
        if needed >= len(self.rows):
            return self
        kept = self.moving.argsort(descending=True, stable=True)[:needed]
        return ActiveRows._make(tensor.index_select(0, kept) for tensor in self)


class DynamicDecoder(nn.Module):
    """Guess a span, look at the guess, and guess again until neither pointer moves."""

    def __init__(self, hidden_size: int, pool_size: int, max_iterations: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(4 * hidden_size, hidden_size)
        self.start = HighwayMaxout(hidden_size, pool_size)
        self.end = HighwayMaxout(hidden_size, pool_size)
        self.max_iterations = max_iterations

    def forward(self, encoding: Tensor, mask: Tensor) -> Iterations:
        batch, length, width = encoding.shape
        counts = torch.zeros(batch, dtype=torch.long, device=mask.device)
        zeros = torch.zeros(batch, self.cell.hidden_size, device=mask.device)
        live = ActiveRows(
            rows=torch.arange(batch, device=mask.device),
            encoding=encoding,
            mask=mask,
            start_term=self.start.first_from_token(encoding),
            end_term=self.end.first_from_token(encoding),
            hidden=zeros,
            memory=zeros,
            guess=counts.new_zeros(batch, 2),
            moving=mask.new_ones(batch),
        )
        history = []
        for iteration in range(self.max_iterations):
            if mask.is_cpu:  # A GPU would lose more than it gained by waiting to count rows.
                if not live.moving.any():
                    break
                live = live.drop_finished()
            indices = live.guess[..., None].expand(-1, -1, width)
            guessed = live.encoding.gather(1, indices).flatten(1).float()  # [u_s; u_e]
            with torch.autocast(mask.device.type, enabled=False):
                hidden, memory = self.cell(guessed, (live.hidden, live.memory))
            state = torch.cat([hidden, guessed], -1)
            scores = [self.start(live.start_term, state), self.end(live.end_term, state)]
            log_probs = masked_log_softmax(torch.stack(scores, 1), live.mask[:, None])
            history.append(
                log_probs.new_zeros(batch, 2, length).index_copy(0, live.rows, log_probs)
            )
            counts = counts.index_add(0, live.rows, live.moving.long())

            guess = log_probs.argmax(-1)
            # The first guess, (0, 0), also means "no answer", so matching it is no convergence.
            moving = live.moving & (guess != live.guess).any(1) if iteration else live.moving
            live = live._replace(hidden=hidden, memory=memory, guess=guess, moving=moving)
        return Iterations(torch.stack(history, 1), counts)


class BaselineDecoder(nn.Module):
    """One pass: a linear start, and an end that reads an LSTM over the encoding."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.start = nn.Linear(2 * hidden_size, 1, bias=False)
        self.lstm = ForwardLSTM(2 * hidden_size, hidden_size)
        self.end = nn.Linear(hidden_size, 1, bias=False)

    def forward(self, encoding: Tensor, mask: Tensor) -> Iterations:
        scores = torch.cat([self.start(encoding), self.end(self.lstm(encoding))], -1).mT
        once = torch.ones(len(mask), dtype=torch.long, device=mask.device)
        return Iterations(masked_log_softmax(scores, mask[:, None])[:, None], once)
