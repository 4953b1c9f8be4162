"""Each equation of the coattention models against a loop over one example's own tokens."""

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from spanqa.layers.coattention import BaselineEncoder, CoattentionEncoder
from spanqa.layers.maxout import HighwayMaxout
from spanqa.layers.pointing import ActiveRows, BaselineDecoder, DynamicDecoder
from tests.helpers import assert_same_function, lengths_mask, load_json, spanqa, train

L, P = 4, 3
MASK, QUESTION_MASK = lengths_mask(7, 1, 4), lengths_mask(2, 5, 1)


def lstm_step(weights, x, h, c):
    w_input, w_hidden, b_input, b_hidden = weights.parameters()
    i, f, g, o = (w_input @ x + w_hidden @ h + b_input + b_hidden).chunk(4)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def lstm(weights, xs, initial=None):
    h = c = torch.zeros(L) if initial is None else initial
    states = []
    for x in xs:
        h, c = lstm_step(weights, x, h, c)
        states.append(h)
    return states


def bilstm(layer, xs, initial=(None, None)):
    forward = lstm(layer.left_to_right, xs, initial[0])
    backward = lstm(layer.right_to_left, xs[::-1], initial[1])[::-1]
    return [torch.cat(pair) for pair in zip(forward, backward, strict=True)]


def weighted_sum(scores, vectors):
    return sum(
        weight * vector
        for weight, vector in zip(torch.stack(scores).softmax(0), vectors, strict=True)
    )


def coattention(layer, context, question):
    d = [*lstm(layer.lstm.lstm, context), layer.sentinels[0]]
    q = [
        torch.tanh(layer.question_projection(x))
        for x in [*lstm(layer.lstm.lstm, question), layer.sentinels[1]]
    ]
    c_q = [weighted_sum([d_t @ q_j for d_t in d], d) for q_j in q]
    stacked = [torch.cat(pair) for pair in zip(q, c_q, strict=True)]
    c_d = [weighted_sum([d_t @ q_j for q_j in q], stacked) for d_t in d]
    return bilstm(layer.fusion, [torch.cat([d[t], c_d[t]]) for t in range(len(context))])


def baseline_encoding(layer, context, question):
    states = bilstm(layer.question_lstm, question)
    return bilstm(layer.context_lstm, context, (states[-1][:L], states[0][L:]))


def hmn(layer, u_t, h, u_s, u_e):
    def maxout(weight, bias, x):
        return (
            torch.stack([w @ x + b for w, b in zip(weight.chunk(P), bias.chunk(P), strict=True)])
            .max(0)
            .values
        )

    r = torch.tanh(layer.summary.weight @ torch.cat([h, u_s, u_e]))
    w1 = torch.cat([layer.first_from_token.weight, layer.first_from_summary.weight], 1)
    m1 = maxout(w1, layer.first_from_summary.bias, torch.cat([u_t, r]))
    m2 = maxout(layer.second.weight, layer.second.bias, m1)
    return maxout(layer.third.weight, layer.third.bias, torch.cat([m1, m2]))[0]


def pointing(layer, u):
    """One example's log-probabilities in each of its iterations."""
    s, e, h, c, history = 0, 0, torch.zeros(L), torch.zeros(L), []
    for _ in range(layer.max_iterations):
        h, c = lstm_step(layer.cell, torch.cat([u[s], u[e]]), h, c)
        scores = [
            torch.stack([hmn(net, u_t, h, u[s], u[e]) for u_t in u])
            for net in (layer.start, layer.end)
        ]
        history.append(torch.stack(scores).log_softmax(1))
        previous, (s, e) = (s, e), history[-1].argmax(1).tolist()
        if len(history) > 1 and (s, e) == previous:
            break
    return torch.stack(history)


def randomized(layer, scale=0.7):
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=scale)
    return layer.eval()


@pytest.mark.parametrize(
    ("build", "loop"),
    [
        (lambda: CoattentionEncoder(5, L, 0.2), coattention),
        (lambda: BaselineEncoder(5, L), baseline_encoding),
    ],
    ids=["coattention", "baseline"],
)
def test_encoders(build, loop):
    layer = randomized(build())
    context, question = (
        torch.randn(*mask.shape, 5, requires_grad=True) for mask in (MASK, QUESTION_MASK)
    )
    expected = [
        u_t
        for row in range(3)
        for u_t in loop(
            layer, list(context[row, MASK[row]]), list(question[row, QUESTION_MASK[row]])
        )
    ]
    actual, _ = layer(context, question, MASK, QUESTION_MASK)
    assert_same_function(
        actual[MASK], torch.stack(expected), [context, question, *layer.parameters()]
    )


def test_highway_maxout_network():
    layer = randomized(HighwayMaxout(L, P))
    u, state = (
        torch.randn(2, 5, 2 * L, requires_grad=True),
        torch.randn(2, 5 * L, requires_grad=True),
    )
    expected = [
        hmn(layer, u_t, *state[row].split([L, 2 * L, 2 * L])) for row in range(2) for u_t in u[row]
    ]
    actual = layer(layer.first_from_token(u), state).flatten()
    assert_same_function(actual, torch.stack(expected), [u, state, *layer.parameters()])


@pytest.mark.parametrize("drops_finished_rows", [True, False], ids=["as on a CPU", "as on a GPU"])
def test_dynamic_decoder(drops_finished_rows, monkeypatch):
    layer, mask = randomized(DynamicDecoder(L, P, 4)), lengths_mask(1, *[6, 3, 5] * 9)
    if not drops_finished_rows:
        monkeypatch.setattr(ActiveRows, "drop_finished", lambda rows: rows)
    u = (0.5 * torch.randn(*mask.shape, 2 * L)).requires_grad_()
    log_probs, counts = layer(u, mask)
    expected = [pointing(layer, u[row, mask[row]]) for row in range(len(u))]
    assert counts.tolist() == [len(history) for history in expected]
    assert set(counts.tolist()) == {2, 3, 4}
    assert counts[0] == 2  # Its first guess can only be (0, 0), which must not end it.
    actual = [log_probs[row, : counts[row], :, mask[row]] for row in range(len(u))]
    assert_same_function(
        *(torch.cat([x.flatten() for x in side]) for side in (actual, expected)),
        [u, *layer.parameters()],
        tolerance=1e-3,
    )


def test_baseline_decoder():
    layer, u = randomized(BaselineDecoder(L)), torch.randn(*MASK.shape, 2 * L, requires_grad=True)
    log_probs, _ = layer(u, MASK)
    for row in range(3):
        tokens = u[row, MASK[row]]
        start = [layer.start.weight[0] @ u_t for u_t in tokens]
        end = [layer.end.weight[0] @ state for state in lstm(layer.lstm.lstm, tokens)]
        expected = torch.stack([torch.stack(start), torch.stack(end)]).log_softmax(1)
        assert_same_function(log_probs[row, 0][:, MASK[row]], expected, [u, *layer.parameters()])


@pytest.mark.parametrize("data", ["data_dir", "squad1_dir"], ids=["squad 2.0", "squad 1.1"])
@pytest.mark.parametrize("decoder", ["dynamic", "baseline"])
@pytest.mark.parametrize("encoder", ["coattention", "baseline"])
def test_every_pairing_trains_saves_loads_and_joins_an_ensemble(
    run, request, tmp_path, encoder, decoder, data
):
    data_dir = request.getfixturevalue(data)
    flags = f"--preset dcn --pool_size 2 --dcn_encoder {encoder} --dcn_decoder {decoder}"
    dcn_run = train(
        data_dir,
        tmp_path,
        f"{flags} --lr 0.02 --max_steps 16 --eval_steps 100",
    )
    stored = load_json(dcn_run / "metrics.json")
    assert stored["evaluations"][-1]["NLL"] < stored["evaluations"][0]["NLL"]
    histograms = EventAccumulator(str(dcn_run)).Reload().Tags()["histograms"]
    assert len(histograms) == (2 if encoder == "coattention" else 0)

    directories = ["--device cpu --data_dir", data_dir, "--save_dir", tmp_path]
    spanqa("test", "-n alone --load_path", dcn_run, *directories)
    metrics = load_json(tmp_path / "test/alone-01/metrics.json")
    assert metrics == pytest.approx({name: stored["best"][name] for name in metrics}, abs=1e-3)
    assert 2 <= metrics["iterations"] <= 4 if decoder == "dynamic" else "iterations" not in metrics
    spanqa("ensemble", "-n mixed --load_paths", dcn_run, run, *directories)
    assert load_json(tmp_path / "test/mixed-01/metrics.json")["total"] == metrics["total"]
