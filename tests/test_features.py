"""Tokens, tags, match flags, answer positions and batches."""

import os
from dataclasses import replace

import nltk
import numpy as np
import pytest
import spacy

from spanqa.data.batches import BatchCollator, Windows
from spanqa.data.buckets import make_shuffled_buckets
from spanqa.data.examples import Answer, Example
from spanqa.data.features import NO_ANSWER, NO_LABEL, Features, Match
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.data.questions import read_examples
from spanqa.data.tokens import Tokenizer
from spanqa.data.vectors import WordVectors
from spanqa.data.vocabulary import EMPTY, NUM_RESERVED, UNKNOWN, Vocabulary
from spanqa.errors import UserError
from spanqa.evaluation.metrics import score_answers
from spanqa.models import PRESETS
from tests.helpers import CPU, needs_nltk_data, real_data, with_random_tags

NO_VECTORS = WordVectors([], np.empty((0, 4), np.float16))
UNTAGGED = replace(PRESETS["paper"].model, use_tags=False)


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "  Two\u00a0spaces,\r\n\tthen “quotes”.",
        "I cannot, won't 🙂 東京 e\u0301",
        "x" * 10_000,
        "Dr. Ash, of the USA. etc. cannot, said a. 1912. So; 12, Why? km.",
    ],
    ids=range(6),
)
def test_tokens_are_spacys_and_keep_their_offsets(text):
    tokenizer = Tokenizer()
    words, starts = tokenizer(text)
    expected = [token for token in tokenizer.spacy_tokenizer(text) if not token.is_space]
    assert list(zip(words, starts, strict=True)) == [(token.text, token.idx) for token in expected]


def test_answers_can_end_at_a_dash_or_a_citation():
    assert Tokenizer()("1914–1918 in Paris.[1]")[0] == [
        "1914",
        "–",
        "1918",
        "in",
        "Paris",
        ".",
        "[",
        "1",
        "]",
    ]


def test_answer_positions():
    context = "The  Japanese fleet\nsailed."
    examples = [
        Example("exact", "?", context, (Answer("fleet\nsailed", 14),)),
        Example("inside a token", "?", context, (Answer("Japan", 5),)),
        Example("unanswerable", "?", context, is_impossible=True),
        Example("absent", "?", context, (Answer("army", 0),)),
        Example("never given", "?", context, is_impossible=False),
    ]
    features = featurize(examples, TextPreprocessor())
    assert features.spans.tolist() == [
        [3, 4],
        [2, 2],
        [NO_ANSWER] * 2,
        [NO_LABEL] * 2,
        [NO_LABEL] * 2,
    ]
    assert [features.get_span_text(row, *features.spans[row]) for row in range(3)] == [
        "fleet\nsailed",
        "Japanese",
        "",
    ]
    assert features.texts == [context, "?"]


def test_gold_spans_of_the_real_dev_set_survive():
    features = featurize(read_examples(real_data("dev.json")), TextPreprocessor())
    decoded = [features.get_span_text(row, *span) for row, span in enumerate(features.spans)]
    scores = score_answers(decoded, features.answers)
    assert scores["total"] == 6078
    assert scores["f1"] >= 99
    assert scores["HasAns_f1"] >= 99


def test_match_flags_use_stems_without_a_tagger():
    examples = [
        Example("a", "Do mice like Running?", "mice Mice runs mouse"),
        Example("b", "mouse", "mice Mice runs mouse"),
    ]
    assert featurize(examples, TextPreprocessor()).matches.tolist() == [15, 14, 12, 0, 0, 0, 0, 15]


@needs_nltk_data
def test_nltk_gives_tags_entities_and_lemmas():
    features = featurize(
        [Example("a", "Where is the mouse?", "The mice went to New York.")],
        TextPreprocessor("nltk"),
    )
    assert [features.pos_tags[tag] for tag in features.token_pos[2:6]] == [
        "VBD",
        "TO",
        "NNP",
        "NNP",
    ]
    assert [features.ner_tags[tag] for tag in features.token_ner[3:7]] == ["O", "GPE", "GPE", "O"]
    assert features.matches[1] == Match.LEMMA


@needs_nltk_data
def test_entities_are_those_of_nltks_own_chunker():
    contexts = sorted({example.context for example in read_examples(real_data("dev.json"))})
    chunker = nltk.chunk.ne_chunker()
    for words, _, tags in TextPreprocessor("nltk").analyze(contexts[::20]):
        tree = chunker.parse(list(zip(words, tags.pos, strict=True)))
        assert tags.ner == ["O" if label == "S" else label for _, label in tree.pos()]


@needs_nltk_data
@pytest.mark.skipif(os.cpu_count() < 2, reason="one core")
def test_tagging_in_parallel_keeps_the_order():
    texts = [f"Paris had {number} bridges" for number in range(1600)] + [""]
    assert list(TextPreprocessor("nltk").analyze_in_parallel(texts, 2)) == TextPreprocessor(
        "nltk"
    ).analyze(texts)


def test_spacy_tagger_reads_our_tokens(tmp_path):
    pipeline = spacy.blank("en")
    pipeline.add_pipe("attribute_ruler", "tagger").add([[{"LOWER": "mice"}]], {"TAG": "NNS"})
    pipeline.add_pipe("attribute_ruler", "lemmatizer").add(
        [[{"LOWER": "mice"}]], {"LEMMA": "Mouse"}
    )
    pipeline.add_pipe("entity_ruler", "ner").add_patterns([{"label": "GPE", "pattern": "Paris"}])
    pipeline.to_disk(tmp_path)
    [analysis] = TextPreprocessor("spacy", str(tmp_path)).analyze(["mice  in Paris"])
    assert analysis.tags == (["NNS", "", ""], ["O", "O", "GPE"], ["mouse", "", ""])
    with pytest.raises(UserError, match="spacy download"):
        TextPreprocessor("spacy", str(tmp_path / "absent")).analyze(["x"])


def test_a_batch_holds_what_the_texts_say():
    examples = [
        Example("a", "BIG dog?", "The big dog", (Answer("dog", 8),)),
        Example("b", "a", "a"),
    ]
    features = featurize(examples, TextPreprocessor())
    vocabulary = Vocabulary("none", ["dog", "the", "Big"], np.zeros((3, 2)), ["o", "d"], [], [])
    batch = BatchCollator(features, vocabulary, UNTAGGED, CPU)[
        Windows.whole(features, np.arange(2))
    ]
    dog, the, big = NUM_RESERVED + np.arange(3)
    assert batch.words[batch.context.words[0, :5]].tolist() == [EMPTY, the, big, dog, EMPTY]
    assert batch.words[batch.question.words[0, :4]].tolist() == [EMPTY, big, dog, UNKNOWN]
    assert batch.characters[batch.context.words[0, 3], :4].tolist() == [
        NUM_RESERVED + 1,
        NUM_RESERVED,
        UNKNOWN,
        EMPTY,
    ]
    assert batch.context.mask.sum(1).tolist() == [4, 2]
    assert batch.question.mask.sum(1).tolist() == [4, 2]
    assert batch.context.matches[0, :4].int().tolist() == [
        [0, 0, 0],
        [0, 0, 0],
        [0, 1, 1],
        [1, 1, 1],
    ]
    assert not batch.question.matches.any()
    assert batch.spans.tolist() == [[3, 3], [0, 0]]


def test_a_window_shifts_its_tokens_and_its_answer():
    features = featurize([Example("a", "d", "a b c d e", (Answer("c d", 4),))], TextPreprocessor())
    collator = BatchCollator(features, Vocabulary.build(features, NO_VECTORS), UNTAGGED, CPU)
    batch = collator[Windows(np.array([0, 0]), np.array([0, 2]), np.array([3, 3]))]
    assert batch.spans.tolist() == [[0, 0], [1, 2]]
    assert batch.context.matches[:, :4, 0].int().tolist() == [[0, 0, 0, 0], [0, 0, 1, 0]]


def test_features_from_another_tagger_are_read_rightly_or_refused(examples):
    untagged = featurize(examples, TextPreprocessor())
    tagged = with_random_tags(untagged)
    tagged.matches = untagged.matches & ~np.uint8(Match.LEMMA)
    rows = Windows.whole(untagged, np.arange(4))
    with_stems = Vocabulary.build(untagged, NO_VECTORS)
    expected, actual = (
        BatchCollator(features, with_stems, UNTAGGED, CPU)[rows] for features in (untagged, tagged)
    )
    assert actual.context.matches.equal(expected.context.matches)

    with_lemmas = Vocabulary.build(tagged, NO_VECTORS)
    for model in (PRESETS["paper"].model, UNTAGGED):
        with pytest.raises(UserError, match="--tagger nltk"):
            BatchCollator(untagged, with_lemmas, model, CPU)
    assert len(BatchCollator(untagged, with_lemmas, PRESETS["bidaf"].model, CPU)[rows].spans) == 4


def test_buckets_hold_every_example_once_with_little_padding():
    lengths = np.random.default_rng(0).integers(20, 400, 10_000)
    first, second = (
        make_shuffled_buckets(lengths, 64, np.random.default_rng(seed)) for seed in (0, 1)
    )
    assert sorted(np.concatenate(first)) == list(range(10_000))
    assert len(first) == -(-10_000 // 64)
    assert sum(len(rows) * lengths[rows].max() for rows in first) < 1.05 * lengths.sum()
    assert not {frozenset(rows) for rows in first} & {frozenset(rows) for rows in second}


def test_feature_files_hold_no_pickle_and_name_their_damage(data_dir, tmp_path):
    with np.load(data_dir / "dev.npz", allow_pickle=False) as archive:
        assert all(archive[name].dtype.kind in "iu" for name in archive)
    whole = (data_dir / "dev.npz").read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + bytes(64 * [7]) + whole[middle + 64 :]):
        (tmp_path / "dev.npz").write_bytes(damaged)
        with pytest.raises(UserError, match=r"dev\.npz is damaged"):
            Features.load(tmp_path, "dev")
