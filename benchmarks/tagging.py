"""NLTK's own time on the distinct texts of some files: python -m benchmarks.tagging EVERY FILE...

It tags every EVERY-th text on one core, and scales the time up by the count of tokens.
"""

import sys
import time
from pathlib import Path

import nltk

from benchmarks.measure import report
from spanqa.data.questions import read_examples
from spanqa.data.tokens import Tokenizer


def main(every: str, *files: str) -> None:
    examples = [example for file in files for example in read_examples(Path(file))]
    tokenizer, tagger, chunker = Tokenizer(), nltk.PerceptronTagger(), nltk.chunk.ne_chunker()
    distinct = dict.fromkeys(
        text for example in examples for text in (example.context, example.question)
    )
    texts = [tokenizer(text)[0] for text in distinct]
    sample = texts[:: int(every)]
    chunker.parse(tagger.tag(sample[0]))  # Loads the word list.
    began = time.perf_counter()
    for words in sample:
        chunker.parse(tagger.tag(words))
    report(seconds=(time.perf_counter() - began) * sum(map(len, texts)) / sum(map(len, sample)))


if __name__ == "__main__":
    main(*sys.argv[1:])
