"""Generated lists and tables of labelled values, with questions. The templates are model-written.

Each line of record_fields.txt has a kind of value, its labels and its questions.
"""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from spanqa.data.examples import Answer, Example

FIRST_NAMES = "Amir Bea Chen Dana Eli Fatima Gus Hana Ivan Jo Kofi Lena Mateo Nia Oleg Priya Uma"
LAST_NAMES = "Abbott Baker Costa Diaz Egan Fischer Gupta Hale Ito Kim Lopez Moreau Novak Okafor"
MONTHS = "January February March April May June July August September October November December"
NOUNS = "oak river mill park station market harbor bridge garden summit cedar lake"
HEADINGS = "Order Booking Summary Details Specifications Account Notice Project Settings Invoice"
LINE_FORMATS = ["{}: {}", "- {}: {}", "{}\t{}", "| {} | {} |", "{} - {}", "{} = {}", "{}: {}."]
UNANSWERABLE_PROB = 0.8
QUESTIONS_PER_RECORD = 3


class Field(NamedTuple):
    kind: str
    labels: list[str]
    questions: list[str]


def read_fields() -> list[Field]:
    lines = Path(__file__).with_name("record_fields.txt").read_text("utf-8").splitlines()
    rows = (line.split(" | ") for line in lines)
    return [Field(kind, labels.split("; "), asked.split("; ")) for kind, labels, asked in rows]


def generate_value(kind: str, random: Random) -> str:
    def pick(words: str) -> str:
        return random.choice(words.split())

    number = random.randint
    first_name, last_name, noun = pick(FIRST_NAMES), pick(LAST_NAMES), pick(NOUNS)
    month, day, year = pick(MONTHS), number(1, 28), number(1995, 2030)
    values = {
        "person": [f"{first_name} {last_name}"],
        "money": [f"{pick('$ € £')}{number(2, 4000):,}", f"${number(2, 300)}.{number(10, 99)}"],
        "date": [f"{month} {day}", f"{day} {month} {year}", f"{year}-{number(1, 12):02}-{day:02}"],
        "time": [f"{number(1, 12)}:{pick('00 15 30')} {pick('am pm PM')}", f"{number(10, 23)}:45"],
        "duration": [f"{number(2, 90)} {pick('minutes hours days weeks months')}"],
        "length": [f"{number(2, 300)} {pick('cm mm inches ft m')}"],
        "weight": [f"{number(1, 90)}.{number(1, 9)} {pick('kg lb oz')}", f"{number(20, 900)} g"],
        "count": [str(number(2, 500))],
        "percent": [f"{number(1, 60)}%"],
        "code": [f"{pick('A B- K MX R- Z')}{number(10, 99999)}", f"{number(1, 99)}{pick('A B C')}"],
        "phone": [f"555-01{number(10, 99)}", f"({number(201, 989)}) 555-01{number(10, 99)}"],
        "email": [f"{first_name}.{last_name}@example.com".lower()],
        "address": [f"{number(1, 900)} {noun.title()} {pick('Street Road Ave')}"],
        "version": [f"{number(0, 12)}.{number(0, 20)}.{number(0, 9)}", f"v{number(1, 9)}.{day}"],
        "path": [f"/{pick('etc var opt')}/{noun}/{pick(NOUNS)}", f"~/.{noun}"],
        "temperature": [f"{number(4, 240)}°C", f"{number(40, 450)} F"],
        "color": ["black", "dark blue", "red", "silver", "olive green", "white"],
    }
    return random.choice(values[kind])


def generate_records(record_count: int, random: Random) -> Iterator[Example]:
    all_fields = read_fields()
    for index in range(record_count):
        absent, *fields = random.sample(all_fields, random.randint(5, 14))
        line_format, heading = random.choice(LINE_FORMATS), random.choice(HEADINGS.split())
        context = random.choice(["", f"{heading}\n", f"# {heading}\n\n"])
        answers: list[tuple[Field, tuple[Answer, ...]]] = []
        for field in fields:
            value = generate_value(field.kind, random)
            line = line_format.format(random.choice(field.labels), value)
            answers.append((field, (Answer(value, len(context) + line.rindex(value)),)))
            context += line + "\n"
        answers = random.sample(answers, QUESTIONS_PER_RECORD)
        if random.random() < UNANSWERABLE_PROB:
            answers[0] = absent, ()
        for field, gold in answers:
            label = random.choice(field.labels).lower()
            question = random.choice([*field.questions * 2, f"what is the {label}", label])
            question = random.choice([question, f"{question.capitalize()}?"])
            yield Example("", question, context, gold, title=f"records/{index}")
