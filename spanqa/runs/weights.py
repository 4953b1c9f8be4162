"""Loading stored weights into a model whose code may have changed since."""

import logging
from collections.abc import Mapping

from torch import Tensor, nn

from spanqa.errors import require

log = logging.getLogger(__name__)

MAX_NAMES_SHOWN = 8


def load_weights(
    model: nn.Module, weights: Mapping[str, Tensor], source: object, allow_partial: bool = False
) -> None:
    """allow_partial: load the tensors whose names and shapes match, and log the others."""
    actual = {name: list(weight.shape) for name, weight in weights.items()}
    expected = {name: list(weight.shape) for name, weight in model.state_dict().items()}
    matching = {name: weights[name] for name in actual if actual[name] == expected.get(name)}
    groups = {
        "Only in the model": [name for name in expected if name not in actual],
        "Only in the stored weights": [name for name in actual if name not in expected],
        "Other shapes": [
            f"{name} is {actual[name]} and the model's {expected[name]}"
            for name in expected
            if name in actual and name not in matching
        ],
    }
    limit = len(actual) + len(expected) if allow_partial and matching else MAX_NAMES_SHOWN
    differences = " ".join(
        f"{title} ({len(names)}): {', '.join(names[:limit])}{', …' * (len(names) > limit)}."
        for title, names in groups.items()
        if names
    )
    if differences:
        remedy = ", or start a new run from the matching weights with train --load_path"
        require(
            allow_partial and matching,
            f"{source} does not fit the model's code and flags. {differences} Use those that it "
            f"was trained with{remedy * bool(matching)}.",
        )
        log.warning(f"Loaded {len(matching)} of {len(expected)} tensors of {source}. {differences}")
    model.load_state_dict(matching, strict=False)
