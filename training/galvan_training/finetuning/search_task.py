"""What the two tasks that sentence-transformers trains share."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from datasets import Dataset

from galvan_training.finetuning.searches import (
    Searches,
    SearchSettings,
    has_scores,
    read_scored,
    read_searches,
)
from galvan_training.finetuning.task import Data, Task

S = TypeVar("S", bound=SearchSettings)

_MOST_GIVEN = 7  # some sets judge hundreds of wrong answers for each query


class SearchTask(Task[S]):
    library = "sentence-transformers"
    searches: Searches | None
    """None where the examples are scored pairs."""
    training: Sequence[Any]
    held: Sequence[Any]

    def read(self, data: Data) -> None:
        if has_scores(data):
            self.searches, self.best = None, "spearman"
            self.training, self.held = read_scored(data, self.settings)
        else:
            self.searches = found = read_searches(data, self.settings)
            self.training, self.held = found.training, found.held
            self.best, self.caution = "ndcg@10", found.caution

    def contents(self) -> object:
        return self.searches or super().contents()

    def negatives(self, searches: Searches, usual: int) -> int:
        """As many as asked for; or as most of the queries come with; or `usual`."""
        if self.settings.negatives is not None:
            return self.settings.negatives
        given = sorted(len(query.negatives) for query in searches.training)
        return min(given[len(given) // 2], _MOST_GIVEN) or usual

    def use(self, columns: Mapping[str, Sequence[Any]]) -> None:
        self.dataset = Dataset.from_dict({name: list(cells) for name, cells in columns.items()})
        self.size = len(self.dataset)


def without_card(trainer: Any) -> Any:
    """The library's model card would analyse the data and quote from it, which may be private."""
    return type(trainer.__name__, (trainer,), {"add_model_card_callback": lambda *_: None})
