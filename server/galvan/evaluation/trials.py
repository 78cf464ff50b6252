"""Puts a served model to a file of examples, as its kind of model calls for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from galvan.engine import Answerer, Embedder, Label, Model, Tagger
from galvan.engine.tasks.classify import SequenceModel
from galvan.evaluation.answering import Question, mark_answers, read_squad
from galvan.evaluation.classification import class_numbers, mark_classes, read_labelled
from galvan.evaluation.marks import Marks
from galvan.evaluation.similarity import ScoredPairs
from galvan.evaluation.tables import Examples
from galvan.evaluation.tagging import check_types, mark_tags, read_conll
from galvan_core.support.errors import TooLongError

T = TypeVar("T")
R = TypeVar("R")
Trial = Callable[[], Marks]

_AT_ONCE = 256


def trial(model: Model, data: Examples) -> Trial:
    """Reads and checks the examples. Calling what it returns runs the model on them."""
    if isinstance(model, Embedder):
        pairs = ScoredPairs.of(data.table)
        return lambda: pairs.mark(model)
    if isinstance(model, Tagger):
        return _tagging(model, data)
    if isinstance(model, Answerer):
        return _answering(model, data)
    assert isinstance(model, SequenceModel)
    return _classifying(model, data)


def _classifying(model: SequenceModel, data: Examples) -> Trial:
    names = model.manifest.labels
    examples = read_labelled(data.table, scores=len(names) == 1)

    def best() -> list[Label]:
        inputs = [example.input for example in examples]
        found = _in_parts(lambda part: model.classify(part, activation="identity").labels, inputs)
        return [labels[0] for labels in found]

    if len(names) == 1:
        scores = [float(example.label) for example in examples]
        return lambda: Marks.of_scores(scores, [label.score for label in best()])
    expected = class_numbers(examples, names)
    return lambda: mark_classes(expected, [names.index(label.label) for label in best()])


def _tagging(model: Tagger, data: Examples) -> Trial:
    sentences = read_conll(data.path, data.columns)
    check_types(sentences, model.manifest.labels)

    def run() -> Marks:
        texts = [sentence.text for sentence in sentences]
        found = _in_parts(lambda part: model.tag(part, aggregation="none"), texts)
        # Where one character makes several tokens, they share its place; the first one counts.
        tokens = ({tag.start: tag.label for tag in tags[::-1] if tag.text} for tags in found)
        return mark_tags(
            sentences, [s.tags_from(t) for s, t in zip(sentences, tokens, strict=True)]
        )

    return run


def _answering(model: Answerer, data: Examples) -> Trial:
    questions = read_squad(data.path, data.columns)

    def answer(question: Question) -> str:
        try:
            return next((one.text for one in model.answer(question.question, question.context)), "")
        except TooLongError as error:
            raise question.error(str(error)) from error

    def run() -> Marks:
        with ThreadPoolExecutor() as pool:  # one question at a time would leave workers idle
            found = _in_parts(lambda part: list(pool.map(answer, part)), questions)
        return mark_answers(questions, found)

    return run


def _in_parts(run: Callable[[Sequence[T]], Sequence[R]], inputs: Sequence[T]) -> list[R]:
    starts = tqdm(range(0, len(inputs), _AT_ONCE), desc="Measuring", disable=None, leave=False)
    return [one for start in starts for one in run(inputs[start : start + _AT_ONCE])]
