"""Questions whose answers are spans of a context, from SQuAD files."""

import logging
import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from galvan.data.readers import ReadOptions, Row, read_rows
from galvan.evaluation.marks import Marks
from galvan.evaluation.tables import text_of
from galvan_core.support.errors import InvalidInputError

log = logging.getLogger("galvan")

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


@dataclass(frozen=True)
class Question:
    question: str
    context: str
    answers: list[str]
    start: int
    """Where the first answer is in the context."""
    row: Row = field(repr=False)

    def error(self, reason: str) -> Exception:
        return self.row.error(f"at the question {self.question[:60]!r}: {reason}")


def read_squad(path: Path, options: ReadOptions) -> list[Question]:
    """SQuAD's own JSON, or rows of `question`, `context` and `answers`."""
    wrapped = options.model_copy(update={"text_fields": ("paragraphs", "context")})
    found = [_question(one) for row in read_rows(path, wrapped) for one in _flat(row)]
    questions = [question for question in found if question.answers]
    if not questions:
        raise InvalidInputError(f"{path} holds no question with an answer.")
    if left_out := len(found) - len(questions):
        log.warning("Left out %s questions that have no answer.", f"{left_out:,}")
    return questions


def _flat(row: Row) -> Iterator[Row]:
    """A row for each question, however deep it lies."""
    for name in ("data", "paragraphs", "qas"):
        if (inner := row.fields.get(name)) is not None:
            if not isinstance(inner, list) or not all(isinstance(one, dict) for one in inner):
                raise row.error(f"{name!r} must be a list of objects.")
            for one in inner:
                yield from _flat(replace(row, fields={"context": row.fields.get("context")} | one))
            return
    yield row


def _question(row: Row) -> Question:
    question, context = text_of(row, "question"), text_of(row, "context")
    found = Question(question, context, [], 0, replace(row, fields={}))
    answers: Any = row.fields.get("answers")
    try:
        if isinstance(answers, dict):  # as the datasets library writes them
            spans = list(zip(answers["text"], answers["answer_start"], strict=True))
        else:
            spans = [(answer["text"], answer["answer_start"]) for answer in answers]
        # A table's writer may have made 11 into 11.0 or "11".
        texts, start = [text.strip() for text, _ in spans], int(spans[0][1]) if spans else 0
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise found.error("'answers' must give each answer's text and answer_start.") from None
    if spans and not context.startswith(text := spans[0][0], start):
        raise found.error(f"the context does not have {text!r} at {start}. Correct answer_start.")
    if not texts or not texts[0]:
        return found
    return replace(found, answers=texts, start=context.index(texts[0], start))


def mark_answers(questions: Sequence[Question], found: Sequence[str]) -> Marks:
    """As SQuAD scores: by the nearest answer, whatever the case, punctuation and articles."""
    overlaps, matches = [], []
    for question, answer in zip(questions, found, strict=True):
        given, wanted = _words(answer), list(map(_words, question.answers))
        overlaps.append(max(_overlap(given, one) for one in wanted))
        matches.append(float(given in wanted))
    return Marks.of_means({"f1": overlaps, "exact_match": matches})


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def _overlap(given: list[str], wanted: list[str]) -> float:
    shared = (Counter(given) & Counter(wanted)).total()
    return 2 * shared / (len(given) + len(wanted)) if given or wanted else 1.0
