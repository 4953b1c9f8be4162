"""Turning examples into features: token tables, answer positions and exact-match flags."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np
from tqdm import tqdm

from spanqa.data.examples import Example, is_labelled
from spanqa.data.features import NO_ANSWER, NO_LABEL, Features, Match, compute_offsets
from spanqa.data.preprocessing import TextPreprocessor


class Column:
    """A growing sequence of strings, held as a table and indices into it."""

    def __init__(self) -> None:
        self.table: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
        self.indices = array("i")

    def extend(self, strings: Iterable[str]) -> None:
        self.indices.extend(map(self.table.__getitem__, strings))

    def array(self) -> np.ndarray:
        return compact(np.asarray(self.indices))


def compact(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def featurize(
    examples: list[Example],
    preprocessor: TextPreprocessor,
    num_workers: int | None = 0,
    label: str | None = None,
) -> Features:
    """Analyse each distinct text once. With a label, show a progress bar."""
    distinct = dict.fromkeys(text for e in examples for text in (e.context, e.question))
    text_index = {text: index for index, text in enumerate(distinct)}
    words, pos, ner, lemmas = Column(), Column(), Column(), Column()
    starts, lengths = array("i"), []
    analyses = preprocessor.analyze_in_parallel(list(distinct), num_workers)
    if label:
        analyses = iter(tqdm(analyses, label, len(distinct), unit=" texts", disable=None))
    for analysis in analyses:
        words.extend(analysis.words)
        starts.extend(analysis.starts)
        lengths.append(len(analysis.words))
        if analysis.tags:
            pos.extend(analysis.tags.pos)
            ner.extend(analysis.tags.ner)
            lemmas.extend(analysis.tags.lemmas)
    untagged = np.zeros(len(starts), np.uint8)

    titles = {example.article: example.title for example in examples}
    features = Features(
        tagger=preprocessor.tagger,
        language=preprocessor.language,
        is_labelled=is_labelled(examples),
        word_characters=compact(np.frombuffer("".join(words.table).encode("utf-32-le"), "<u4")),
        word_offsets=compute_offsets([len(word) for word in words.table]),
        pos_tags=list(pos.table),
        ner_tags=list(ner.table),
        titles=[titles.get(article, "") for article in range(max(titles) + 1)],
        texts=list(distinct),
        text_offsets=compute_offsets(lengths),
        token_words=words.array(),
        token_starts=compact(np.asarray(starts)),
        token_pos=pos.array() if pos.indices else untagged,
        token_ner=ner.array() if ner.indices else untagged,
        ids=[example.id for example in examples],
        answers=[example.gold for example in examples],
        articles=np.array([example.article for example in examples], np.int32),
        contexts=np.array([text_index[example.context] for example in examples], np.int32),
        questions=np.array([text_index[example.question] for example in examples], np.int32),
        spans=np.full((len(examples), 2), NO_LABEL, np.int32),
        matches=np.empty(0, np.uint8),
    )
    if features.is_labelled:
        _label_spans(features, examples)
    features.matches = _compute_match_flags(
        features, None if preprocessor.tagger == "none" else lemmas.array()
    )
    return features


def _label_spans(features: Features, examples: list[Example]) -> None:
    """Give each answer the tokens it overlaps, even where it misses their boundaries."""
    starts = features.token_starts.astype(np.int64)
    ends = starts + np.diff(features.word_offsets)[features.token_words]
    for row, (example, context) in enumerate(zip(examples, features.contexts, strict=True)):
        if located := example.locate_answer():
            tokens = slice(features.text_offsets[context], features.text_offsets[context + 1])
            first = ends[tokens].searchsorted(located.start, "right") + 1
            features.spans[row] = first, starts[tokens].searchsorted(located.end)
        elif example.is_unanswerable:
            features.spans[row] = NO_ANSWER


def _compute_match_flags(features: Features, token_lemmas: np.ndarray | None) -> np.ndarray:
    """Return the Match bits of every context token of every question, end to end."""
    token_lower_case, token_stems = features.word_forms[features.token_words, :2].T
    forms = {
        Match.ORIGINAL: features.token_words,
        Match.LOWER_CASE: token_lower_case,
        Match.LEMMA: token_stems if token_lemmas is None else token_lemmas,
        Match.STEM: token_stems,
    }
    # Give each form its own stretch of one table, so one look-up serves all four.
    size = max(int(form.max(initial=0)) for form in forms.values()) + 1
    keys = np.stack([form.astype(np.int32) + i * size for i, form in enumerate(forms.values())])
    bits = np.array([int(match) for match in forms], np.uint8)[:, None]
    in_question = np.zeros(len(forms) * size, np.uint8)
    offsets, rows = features.text_offsets.tolist(), []
    for context, question in zip(
        features.contexts.tolist(), features.questions.tolist(), strict=True
    ):
        question_keys = keys[:, offsets[question] : offsets[question + 1]]
        in_question[question_keys] = bits
        context_keys = keys[:, offsets[context] : offsets[context + 1]]
        rows.append(np.bitwise_or.reduce(in_question.take(context_keys)))
        in_question[question_keys] = 0
    return np.concatenate(rows)
