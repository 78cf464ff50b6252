"""Scores a question-answering model by SQuAD's F1 and exact match."""

import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.questions import AnsweredQuestion, read_questions
from galvan.engine.tasks.answer import Answerer
from galvan.evaluation.progress import predict_with_progress
from galvan.evaluation.scores import ExampleScores
from galvan_core.support.errors import TooLongError

_REMOVE_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def prepare(model: Answerer, file: DatasetFile) -> Callable[[], ExampleScores]:
    questions = read_questions(file)

    def predict(example: AnsweredQuestion) -> str:
        try:
            answers = model.answer(example.question, example.context)
        except TooLongError as error:
            raise example.error(str(error)) from error
        return answers[0].text if answers else ""

    def evaluate() -> ExampleScores:
        # One question at a time would leave the engine's workers idle.
        with ThreadPoolExecutor() as pool:
            predictions = predict_with_progress(lambda batch: pool.map(predict, batch), questions)
        return score_answers(questions, predictions)

    return evaluate


def score_answers(
    questions: Sequence[AnsweredQuestion], predictions: Sequence[str]
) -> ExampleScores:
    """Score each prediction against the nearest of its question's answers."""
    f1_scores = []
    exact_matches = []
    for question, prediction in zip(questions, predictions, strict=True):
        predicted = _normalized_words(prediction)
        references = [_normalized_words(answer) for answer in question.answers]
        f1_scores.append(max(_word_f1(predicted, reference) for reference in references))
        exact_matches.append(float(predicted in references))
    return ExampleScores.averaged({"f1": f1_scores, "exact_match": exact_matches})


def _normalized_words(text: str) -> list[str]:
    """SQuAD ignores letter case, punctuation and articles."""
    return _ARTICLES.sub(" ", text.lower().translate(_REMOVE_PUNCTUATION)).split()


def _word_f1(predicted: list[str], reference: list[str]) -> float:
    if not predicted and not reference:
        return 1.0
    shared = (Counter(predicted) & Counter(reference)).total()
    return 2 * shared / (len(predicted) + len(reference))
