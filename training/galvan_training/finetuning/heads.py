"""What the tasks that train one of transformers' heads share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import DataCollatorWithPadding, Trainer, TrainingArguments

from galvan_training.finetuning.optimizing import optimizers
from galvan_training.finetuning.padding import ByLength
from galvan_training.finetuning.start import Start
from galvan_training.finetuning.task import S, Task, TuningSettings

Features = dict[str, Any]

_AT_ONCE = 16


class HeadTask(Task[S]):
    settings_class = TuningSettings
    features: list[Features]
    """What the model is given of each training example, its label included."""

    def load(
        self, start: Start, auto_class: Any, labels: Sequence[str] = (), **config: Any
    ) -> None:
        if labels:
            # A head that knows these labels already keeps its order of them.
            self.labels = start.labels() if set(labels) == set(start.labels()) else list(labels)
            config["id2label"] = dict(enumerate(self.labels))
            config["label2id"] = {name: index for index, name in enumerate(self.labels)}
        self.start = start
        self.model, self.tokenizer = start.with_head(auto_class, **config)

    def use(self, features: list[Features]) -> None:
        self.features, self.size = features, len(features)

    def collator(self) -> Any:
        return DataCollatorWithPadding(self.tokenizer)

    def trainer(self, arguments: dict[str, Any]) -> Trainer:
        lengths = [len(one["input_ids"]) for one in self.features]
        sampler = ByLength(lengths, self.settings.batch_size, self.settings.seed)

        class HeadTrainer(Trainer):
            def _get_train_sampler(self, train_dataset: Any = None) -> Any:
                return sampler

        dataset: Any = self.features
        trainer = HeadTrainer(
            self.model,
            TrainingArguments(**arguments, remove_unused_columns=False),
            data_collator=self.collator(),
            train_dataset=dataset,
            optimizers=optimizers(self.model, self.model, self.start.new, self.settings),
        )
        # These heads average over their own batch, so Trainer must average over accumulated ones.
        trainer.model_accepts_loss_kwargs = False
        return trainer

    def predict(self, inputs: Sequence[Features], *outputs: str) -> list[list[Any]]:
        """These outputs for each input, as arrays. One with a row a token has no padding."""
        order = sorted(range(len(inputs)), key=lambda index: len(inputs[index]["input_ids"]))
        found = {}
        for at in range(0, len(order), _AT_ONCE):
            part = order[at : at + _AT_ONCE]
            batch = self.tokenizer.pad([inputs[index] for index in part], return_tensors="pt")
            masks = batch["attention_mask"].bool().numpy()
            result = self.model(**batch.to(self.model.device))
            arrays = [result[name].float().cpu().numpy() for name in outputs]
            for row, index in enumerate(part):
                found[index] = [self.unpadded(array[row], masks[row]) for array in arrays]
        return [found[index] for index in range(len(inputs))]

    def unpadded(self, output: Any, mask: Any) -> Any:
        return output[mask]

    def save(self, folder: Path) -> None:
        save_with_head(self.model, self.tokenizer, self.start, folder)


def save_with_head(model: Any, tokenizer: Any, start: Start, folder: Path) -> None:
    tokenizer.model_max_length = start.limit
    # Or the file would keep the last batch's limit, and cut what later readers tokenize.
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def rows_of(encoded: Any) -> list[Features]:
    """A tokenizer's output, an input at a time."""
    return [dict(zip(encoded, row, strict=True)) for row in zip(*encoded.values(), strict=True)]
