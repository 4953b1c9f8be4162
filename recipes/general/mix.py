"""The general reader's training questions: several datasets, augmented."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from recipes.general.records import generate_records
from spanqa.data.examples import Example
from spanqa.data.files import write_json
from spanqa.data.questions import read_examples

WRITTEN_DIRECTORY = Path(__file__).with_name("written")
# The expected number of copies of each question. Every copy is rewritten independently.
WIDE_REPEATS = {
    "nq": 0.5,
    "tydi": 0.5,
    "afriqa": 0.6,
    "tweetqa": 0.3,
    "fairytaleqa": 0.5,
    "quoref": 1.0,
    "qamr": 0.03,
}
WRITTEN_REPEATS = 1.5
# SQuAD's adversarial unanswerable questions teach a reader to refuse paraphrases.
SQUAD_REPEATS, SQUAD_UNANSWERABLE_REPEATS = 0.02, 0.01
NEGATIVE_PROB = 0.15
RECORD_COUNT = 500
ARTICLES_PER_DEV_ARTICLE = 80
MIN_CONTEXT_LENGTH = 80
PREFIXES = ["can you tell me", "do you know", "hey,", "quick question:", "i need to know", "so"]
STOP_WORDS = re.compile(r"(an?|the|is|are|was|were|do|does|did|of|to|what|which|it|be)$", re.I)


def rewrite_question(question: str, random: Random) -> str:
    """Half stay as they are. The rest are lower-cased, and some also shortened or misspelt."""
    words, draw = question.rstrip("?. ").split(), random.random()
    if draw < 0.5 or len(words) < 3:
        return question
    if draw < 0.62:
        words = [word for word in words if not STOP_WORDS.match(word)] or words
    elif draw < 0.68:
        words.insert(0, random.choice(PREFIXES))
    elif draw < 0.78:
        index = random.randrange(len(words))
        offset = random.randrange(len(words[index]))
        words[index] = words[index][:offset] + words[index][offset + 1 :]
    return " ".join(words).lower() + random.choice(["", "", "?"])


def remove_answer(example: Example) -> Example | None:
    """An unanswerable question on the same topic: the sentences with the answer are deleted."""
    answer = example.answers[0].text.lower()
    sentences = re.split(r"(?<=[.!?] )|(?<=\n)", example.context)
    context = "".join(sentence for sentence in sentences if answer not in sentence.lower())
    if len(context) < MIN_CONTEXT_LENGTH or answer in context.lower():
        return None
    return replace(example, context=context, answers=())


def augment_file(
    path: Path, repeats: float, unanswerable_repeats: float, random: Random
) -> Iterator[Example]:
    for example in read_examples(path):
        example = replace(example, title=f"{path.stem}/{example.article}")
        copy_count = int((repeats if example.answers else unanswerable_repeats) + random.random())
        copies: list[Example | None] = [example] * copy_count
        if example.answers and random.random() < NEGATIVE_PROB * repeats:
            copies.append(remove_answer(example))
        for copy in filter(None, copies):
            yield replace(copy, question=rewrite_question(copy.question, random))


def generate_mix(squad_file: Path, wide_directory: Path) -> Iterator[Example]:
    random = Random(0)
    yield from augment_file(squad_file, SQUAD_REPEATS, SQUAD_UNANSWERABLE_REPEATS, random)
    for name, repeats in WIDE_REPEATS.items():
        yield from augment_file(wide_directory / f"{name}-train.json", repeats, repeats, random)
    for path in sorted(WRITTEN_DIRECTORY.glob("*.jsonl")):
        yield from augment_file(path, WRITTEN_REPEATS, WRITTEN_REPEATS, random)
    yield from generate_records(RECORD_COUNT, random)


def write_mix(squad_file: Path, wide_directory: Path, train_file: Path, dev_file: Path) -> None:
    """A question's copies share an article, so none of a held-out question is trained on."""
    articles: dict[str, list[object]] = defaultdict(list)
    for index, example in enumerate(generate_mix(squad_file, wide_directory)):
        answers = [{"text": text.text, "answer_start": text.start} for text in example.answers[:1]]
        question = {"id": str(index), "question": example.question, "answers": answers}
        articles[example.title].append({"context": example.context, "qas": [question]})
    data = [{"title": title, "paragraphs": paragraphs} for title, paragraphs in articles.items()]
    write_json(dev_file, {"data": data[::ARTICLES_PER_DEV_ARTICLE]})
    del data[::ARTICLES_PER_DEV_ARTICLE]
    write_json(train_file, {"data": data})
