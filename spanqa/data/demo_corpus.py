"""A small corpus about invented towns, for the demo and the tests.

A language model wrote the sentence and question templates. Names, numbers and order are drawn at
random, and each passage describes two towns, so a reader must find the right fact about the right
town. The task is far easier than SQuAD.
"""

import random
from typing import Any, NamedTuple


class Fact(NamedTuple):
    values: list[str]
    sentences: list[str]
    questions: list[str]


FACTS = [
    Fact(
        [str(year) for year in range(1150, 1900)],
        [
            "{town} was founded in {value}.",
            "Settlers first came to {town} in {value}.",
            "In {value} a charter made {town} a town.",
        ],
        ["When was {town} founded?", "In what year did {town} begin?"],
    ),
    Fact(
        [f"{people:,}" for people in range(1200, 90_000, 100)],
        [
            "{town} has {value} inhabitants.",
            "The last census counted {value} people in {town}.",
            "Today {value} people call {town} home.",
        ],
        ["How many people live in {town}?", "What is the population of {town}?"],
    ),
    Fact(
        [
            "salted fish",
            "blue glass",
            "wool",
            "copper wire",
            "honey",
            "roof slates",
            "pear cider",
            "rope",
            "printed maps",
        ],
        [
            "{town} exports {value}.",
            "Barges leave {town} loaded with {value}.",
            "The trade in {value} made {town} rich.",
        ],
        ["What does {town} export?", "Which goods does {town} sell?"],
    ),
    Fact(
        [
            f"{size} {name} River"
            for size in ("Little", "Great", "Upper", "Old")
            for name in ("Ash", "Otter", "Reed", "Flint", "Heron")
        ],
        [
            "{town} lies on the {value}.",
            "The {value} flows through {town}.",
            "Three bridges cross the {value} at {town}.",
        ],
        ["Which river runs through {town}?", "On what river does {town} stand?"],
    ),
    Fact(
        [
            f"{part} {month}"
            for part in ("early", "late")
            for month in ("March", "May", "June", "August", "October")
        ],
        [
            "{town} holds its fair in {value}.",
            "Every year in {value}, a fair fills the streets of {town}.",
        ],
        ["When is the fair in {town}?", "At what time of year does {town} hold its fair?"],
    ),
    Fact(
        [
            f"{kind} {building}"
            for kind in ("leaning", "wooden", "painted", "ruined")
            for building in ("clock tower", "windmill", "lighthouse", "library")
        ],
        [
            "Visitors come to {town} to see its {value}.",
            "A {value} is the pride of {town}.",
            "{town} is famous for its {value}.",
        ],
        ["What is {town} known for?", "Which building draws visitors to {town}?"],
    ),
]
TOWNS = [
    start + end
    for start in [
        "Alder",
        "Bram",
        "Cinder",
        "Dun",
        "Elm",
        "Fenn",
        "Gorse",
        "Hazel",
        "Kestrel",
        "Lark",
        "Moss",
        "Nettle",
    ]
    for end in ["wick", "mere", "holt", "stow", "haven", "combe"]
]
FACTS_PER_TOWN = 3


def generate_demo_corpus(split: str, num_passages: int) -> dict[str, Any]:
    """Return a split in SQuAD 2.0's format. Each split's name seeds passages of its own."""
    draw = random.Random(split)
    articles = []
    for number in range(num_passages):
        paragraph = _paragraph(draw, f"{split}-{number:04d}")
        articles.append({"title": f"Passage {number}", "paragraphs": [paragraph]})
    return {"version": "v2.0", "data": articles}


def _paragraph(draw: random.Random, name: str) -> dict[str, Any]:
    towns = draw.sample(TOWNS, 2)
    stated = [(town, fact) for town in towns for fact in draw.sample(FACTS, FACTS_PER_TOWN)]
    draw.shuffle(stated)
    context, asked = "", []
    for town, fact in stated:
        value = draw.choice(fact.values)
        before, after = draw.choice(fact.sentences).replace("{town}", town).split("{value}")
        asked.append((town, fact, [{"text": value, "answer_start": len(context + before)}]))
        context += f"{before}{value}{after} "
    unstated = [(town, fact) for town in towns for fact in FACTS if (town, fact) not in stated]
    asked += [(town, fact, []) for town, fact in draw.sample(unstated, 3)]
    qas = [
        {
            "id": f"{name}-{index}",
            "question": draw.choice(fact.questions).format(town=town),
            "answers": answers,
            "is_impossible": not answers,
        }
        for index, (town, fact, answers) in enumerate(asked)
    ]
    return {"context": context.strip(), "qas": qas}
