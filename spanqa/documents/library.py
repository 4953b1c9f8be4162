"""Documents cut into passages, and finding the passages that bear on a question."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from spanqa.args import ENGLISH
from spanqa.data.text import is_whole_unicode
from spanqa.documents.passages import LONGEST, WORD, count_words, iterate_headings, split_passages
from spanqa.documents.ranking import Ranker
from spanqa.documents.readers import check_size
from spanqa.errors import require

DocumentName = str | int | None

# Chosen on held-out training articles.
MAX_PASSAGES = 10
LOG_ODDS_PER_POINT = 2.0
MAX_RETRIEVAL_NLL = 10.0  # A less likely passage is not worth its time.
AS_SPACES = str.maketrans("\r\f", "  ")


class Passage(NamedTuple):
    document: DocumentName
    start: int
    text: str
    headings: str = ""
    """The earlier headings that it falls under. They are ranked and read with it."""
    retrieval_nll: float = 0.0
    """Minus the log of the chance that this is the passage in question. Its spans lose as much."""

    @property
    def context(self) -> str:
        """What a model reads. An encoder has not learned carriage returns or form feeds."""
        return self.headings + self.text.translate(AS_SPACES)

    @property
    def context_offset(self) -> int:
        """Added to an offset into `context`, it gives one into the document."""
        return self.start - len(self.headings)


class Library:
    """Documents that are ready to be asked many questions. `Reader.index` makes one.

    documents: the texts that answers' offsets refer to, by name
    skipped: a sentence on each file or page that could not be read
    """

    def __init__(
        self, documents: Mapping[Any, str], skipped: Sequence[str] = (), language: str = ENGLISH
    ) -> None:
        self.documents: dict[DocumentName, str] = dict(documents)
        self.skipped, self.language = list(skipped), language
        texts = self.documents.values()
        require(
            all(isinstance(text, str) for text in texts),
            "Documents must be strings. To ask about files, pass reader.index(paths).",
        )
        check_size(sum(map(len, texts)))
        require(
            all(map(is_whole_unicode, texts)),
            "The text holds half of a Unicode surrogate pair. Remove it.",
        )
        # Short texts are read whole, since a question need share no word with its paragraph.
        is_short = sum(map(len, texts)) < 100 * LONGEST and (
            sum(count_words(text, 0, len(text)) for text in texts) <= LONGEST
        )
        distinct: dict[str, Passage] = {}  # Copies would only divide a passage's chance.
        for name, text in self.documents.items():
            spans = [(0, len(text))] * bool(WORD.search(text)) if is_short else split_passages(text)
            sections = iterate_headings(text, [start for start, _ in spans])
            for (start, end), titles in zip(spans, sections, strict=True):
                headings = "".join(f"# {title}\n\n" for title in titles)
                passage = Passage(name, start, text[start:end], headings)
                distinct.setdefault(passage.context.strip(), passage)
        self._passages = list(distinct.values())
        self._ranker = Ranker(list(distinct), language) if len(distinct) > 1 else None

    def search(self, question: str) -> list[Passage]:
        """The passages worth reading. Their chances are a softmax of their BM25 scores."""
        if self._ranker is None:
            return self._passages
        scores = self._ranker.score_texts(question)
        best = np.argsort(-scores, kind="stable")[:MAX_PASSAGES]
        odds = LOG_ODDS_PER_POINT * scores[best]
        retrieval_nlls = np.logaddexp.reduce(odds) - odds
        return [
            self._passages[index]._replace(retrieval_nll=float(retrieval_nll))
            for index, retrieval_nll in zip(best, retrieval_nlls, strict=True)
            if retrieval_nll <= MAX_RETRIEVAL_NLL
        ]

    def find_passage(self, question: str, document: DocumentName, start: int, end: int) -> Passage:
        """The passage in which that span was found for the question."""
        holders = [
            passage
            for passage in self.search(question)
            if passage.document == document
            and passage.start <= start < end <= passage.start + len(passage.text)
        ]
        require(holders, "This needs a span that `ask` gave for this question and context.")
        return holders[0]
