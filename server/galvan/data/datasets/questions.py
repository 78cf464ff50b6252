"""Questions whose answers are spans of a context, from SQuAD files."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from galvan.data.datasets.files import DatasetFile, valid_text
from galvan.data.readers.formats import read_rows
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import Row
from galvan_core.support.errors import InvalidInputError

log = logging.getLogger("galvan")


@dataclass(frozen=True)
class AnsweredQuestion:
    question: str
    context: str
    answers: list[str]
    answer_start: int
    """The offset of the first answer in the context."""
    row: Row

    def error(self, reason: str) -> Exception:
        return _question_error(self.row, self.question, reason)


def read_questions(file: DatasetFile) -> list[AnsweredQuestion]:
    """Read SQuAD's nested JSON, or rows of `question`, `context` and `answers`."""
    options = file.columns.model_copy(update={"text_fields": ("paragraphs", "context")})
    parsed: list[AnsweredQuestion | None] = []
    for row in read_rows(file.path, options):
        parsed += [_parse_question(question_row) for question_row in _flatten(row)]
    questions = [question for question in parsed if question]
    if not questions:
        raise InvalidInputError(f"{file.path} holds no question with an answer.")
    unanswerable = len(parsed) - len(questions)
    if unanswerable:
        log.warning("Left out %s questions that have no answer.", f"{unanswerable:,}")
    return questions


def _flatten(row: Row) -> Iterator[Row]:
    """Yield a row for each question, at any depth of nesting, together with its context."""
    for name in ("data", "paragraphs", "qas"):
        children = row.fields.get(name)
        if children is None:
            continue
        if not isinstance(children, list) or not all(isinstance(item, dict) for item in children):
            raise row.error(f"{quote(name)} must be a list of objects.")
        for child in children:
            yield from _flatten(replace(row, fields={"context": row.fields.get("context")} | child))
        return
    yield row


def _parse_question(row: Row) -> AnsweredQuestion | None:
    """Return the row's question, or None if it has no answer."""
    question = valid_text(row, "question")
    context = valid_text(row, "context")
    try:
        spans = _answer_spans(row.fields.get("answers"))
        if not spans:
            return None
        answers = [text.strip() for text, _ in spans]
        first_answer, written_start = spans[0]
        start = int(written_start)  # A program that writes tables may turn 11 into 11.0 or "11".
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        reason = "'answers' must give each answer's text and answer_start."
        raise _question_error(row, question, reason) from None
    if not context.startswith(first_answer, start):
        reason = (
            f"the context does not have {quote(first_answer)} at {start}. Correct answer_start."
        )
        raise _question_error(row, question, reason)
    if not answers[0]:
        return None
    stripped_start = context.index(answers[0], start)
    return AnsweredQuestion(question, context, answers, stripped_start, replace(row, fields={}))


def _answer_spans(answers: Any) -> list[tuple[Any, Any]]:
    if isinstance(answers, dict):  # The datasets library writes two parallel lists.
        return list(zip(answers["text"], answers["answer_start"], strict=True))
    return [(answer["text"], answer["answer_start"]) for answer in answers]


def _question_error(row: Row, question: str, reason: str) -> Exception:
    return row.error(f"at the question {quote(question)}: {reason}")
