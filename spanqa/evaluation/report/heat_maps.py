"""Attention between the words of one question and those of its passage."""

from matplotlib.figure import Figure

from spanqa.data.text import truncate_text
from spanqa.evaluation.report.outcomes import Outcomes
from spanqa.inference.attention import predict_attention_near

INCHES_PER_WORD = 0.16
GOLD, PREDICTED = "#b7e4c7", "#c2410c"
TITLES = {
    "similarity": "Similarity",
    "over_question": "Each passage word's attention over the question",
    "over_context": "Each question word's attention over the passage",
    "verifier": "Where each question word is checked, to decide whether there is an answer",
}


def plot_heat_map(outcomes: Outcomes, row: int) -> Figure | None:
    """Of a long passage, the window centred nearest to the best span. None without attention."""
    features, choice = outcomes.features, outcomes.predictions.choices[row]
    attention = predict_attention_near(outcomes.run, features, row, choice.start)
    if not (maps := attention.maps):
        return None
    first, length = attention.first, len(attention.context)
    context = ["(no answer)", *map(truncate_text, attention.context)]
    question = ["(start)", *map(truncate_text, attention.question)]

    width = max(2.5 + INCHES_PER_WORD * len(context), 6)
    figure = Figure((width, 1.2 + len(maps) * (0.4 + INCHES_PER_WORD * len(question))))
    panels = figure.subplots(len(maps), squeeze=False)[:, 0]
    for axes, (name, weights) in zip(panels, maps.items(), strict=True):
        image = axes.imshow(weights.T, "Blues", aspect="auto", interpolation="nearest")
        figure.colorbar(image, pad=0.1 / width, fraction=0.3 / width).ax.tick_params(labelsize=8)
        axes.set_title(TITLES.get(name, name), loc="left", fontsize=10)
        axes.set_yticks(range(len(question)), question, fontsize=8)
        axes.set_xticks([])
        axes.grid(False)
    panels[-1].set_xticks(range(len(context)), context, fontsize=8, rotation=90)

    gold = features.spans[row]
    predicted = (choice.start, choice.end) if outcomes.answered[row] else (0, 0)
    for position, label in zip(
        [0, *range(first + 1, first + length + 1)], panels[-1].get_xticklabels(), strict=True
    ):
        if gold[0] <= position <= gold[1]:
            label.set_bbox({"facecolor": GOLD, "edgecolor": "none", "pad": 1.5})
        if predicted[0] <= position <= predicted[1]:
            label.set(color=PREDICTED, fontweight="bold")
    return figure
