"""Part-of-speech tags, entity types and lemmas for words that are already split."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spanqa.errors import UserError, require

NO_ENTITY = "O"


class Tags(NamedTuple):
    """One string per word in each list."""

    pos: list[str]
    ner: list[str]
    lemmas: list[str]


class EntityClassifier:
    """NLTK's entity model as one table. NLTK itself looks each feature up again for every label."""

    def __init__(self) -> None:
        import nltk

        directory = nltk.data.find("chunkers/maxent_ne_chunker_tab/english_ace_multiclass/")
        weights, indices, self.labels, bias_indices = nltk.classify.maxent.load_maxent_params(
            directory
        )
        columns = {label: column for column, label in enumerate(self.labels)}
        features = dict.fromkeys((name, value) for name, value, _ in indices)
        self.rows = {feature: row for row, feature in enumerate(features)}
        self.table = np.zeros((len(self.rows), len(self.labels)))
        for (name, value, label), index in indices.items():
            self.table[self.rows[name, value], columns[label]] = weights[index]
        self.biases = weights[[bias_indices[label] for label in self.labels]]

    def classify(self, features: dict[str, object]) -> str:
        rows = [self.rows[feature] for feature in features.items() if feature in self.rows]
        return self.labels[(self.table.take(rows, 0).sum(0) + self.biases).argmax()]


class NltkTagger:
    """The paper's tagger."""

    def __init__(self, nltk_data: Path | None = None) -> None:
        import nltk

        if nltk_data and str(nltk_data) not in nltk.data.path:
            nltk.data.path.append(str(nltk_data))
        try:  # nltk.pos_tag and nltk.ne_chunk would load their models again on every call.
            self.pos_tagger = nltk.tag.PerceptronTagger()
            self.entity_tagger = nltk.chunk.named_entity.NEChunkParserTagger(
                classifier=EntityClassifier()
            )
            self.lemmatize = lru_cache(maxsize=2**19)(nltk.stem.WordNetLemmatizer().lemmatize)
            self(["Load", "word", "lists"])
        except (LookupError, PermissionError):
            raise UserError(
                "NLTK's data is incomplete, or other accounts can write to it, which NLTK refuses. "
                f"Run chmod -R go-w on {nltk_data or 'its directory'}, or delete it and run "
                "setup_data again."
            ) from None

    def __call__(self, words: list[str]) -> Tags:
        tagged = self.pos_tagger.tag(words)
        ner = [label.rpartition("-")[2] for _, label in self.entity_tagger.tag(tagged)]
        wordnet_class = {"J": "a", "R": "r", "V": "v"}
        lemmas = [
            self.lemmatize(word.lower(), wordnet_class.get(tag[0], "n")) for word, tag in tagged
        ]
        return Tags([tag for _, tag in tagged], ner, lemmas)


class SpacyTagger:
    def __init__(self, model: str) -> None:
        import spacy

        try:
            self.pipeline = spacy.load(model, exclude=["parser"])
        except OSError:
            raise UserError(
                f"spaCy cannot load {model}. Run `python -m spacy download en_core_web_sm`, "
                "or name a pipeline or its directory with --spacy_model."
            ) from None
        require(
            {"tagger", "ner", "lemmatizer"} <= set(self.pipeline.pipe_names),
            f"{model} lacks a tagger, an entity recogniser or a lemmatiser. Use en_core_web_sm.",
        )

    def __call__(self, words: list[str]) -> Tags:
        from spacy.tokens import Doc

        tokens = self.pipeline(Doc(self.pipeline.vocab, words))
        return Tags(
            [token.tag_ for token in tokens],
            [token.ent_type_ or NO_ENTITY for token in tokens],
            [token.lemma_.lower() for token in tokens],
        )
