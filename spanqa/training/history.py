"""Judging a run's evaluations: which is best, which to keep, and when to stop.

A model that always abstains scores about 52 F1 on SQuAD 2.0, more than one that has begun to
learn. Such evaluations therefore set no record for EM or F1.
"""

from dataclasses import dataclass, field

Evaluation = dict[str, float]
"""The dev metrics, with the `step`, `examples` and `minutes` at which they were taken."""

# Answering this much less often than there are answers counts as always abstaining.
ABSTAINING_BELOW = 0.2


def always_abstains(evaluation: Evaluation) -> bool:
    answerable = 100 * evaluation.get("HasAns_total", 0) / evaluation["total"]
    return evaluation["answered"] < ABSTAINING_BELOW * answerable


@dataclass
class History:
    metric_name: str
    evaluations: list[Evaluation] = field(default_factory=list)

    def _get_metric(self, evaluation: Evaluation) -> float:
        return evaluation[self.metric_name] * (-1 if self.metric_name == "NLL" else 1)

    def _rank_evaluations(self) -> list[Evaluation]:
        """The evaluations that give answers, best first. The earlier one wins a tie."""
        answering = [e for e in self.evaluations if not always_abstains(e)]
        return sorted(answering, key=self._get_metric, reverse=True)

    @property
    def best(self) -> Evaluation:
        last, candidates = self.evaluations[-1], self._rank_evaluations()
        # While its NLL is the lowest so far, an abstaining model is the furthest along.
        if not candidates or last["NLL"] <= min(e["NLL"] for e in self.evaluations):
            candidates.append(last)
        return max(candidates, key=self._get_metric)

    def select_steps_to_keep(self, max_checkpoints: int) -> set[int]:
        """The last, the best that gives answers, and as many runners-up as there is room for."""
        ranked = [int(e["step"]) for e in self._rank_evaluations()]
        expected = list(dict.fromkeys([int(self.evaluations[-1]["step"]), *ranked]))
        return {*expected[:max_checkpoints], *ranked[:1]}

    @property
    def num_stalled(self) -> int:
        """The number of evaluations since either the metric or NLL last improved."""
        records = [min(self.evaluations, key=lambda e: e["NLL"]), *self._rank_evaluations()[:1]]
        latest_record = max(e["step"] for e in records)
        return sum(e["step"] > latest_record for e in self.evaluations)
