"""ELECTRA: a small generator fills in hidden tokens, and the encoder tells which were replaced."""

import copy
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers import ElectraConfig, ElectraForMaskedLM, ElectraForPreTraining

from galvan_core.support.errors import InvalidInputError
from galvan_export.checkpoint.source import find_source
from galvan_training.pretraining import masking
from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.encoders import MaskedSettings, bert_shape
from galvan_training.pretraining.head_start import look_at_neighbours
from galvan_training.pretraining.objective import (
    Batch,
    Example,
    Objective,
    Random,
    Term,
    inputs,
    log,
    scored,
    word_losses,
    yes_or_no,
)
from galvan_training.pretraining.settings import schedule

_TABLES = ("word_embeddings", "position_embeddings")


class ElectraSettings(MaskedSettings):
    embedding_width: PositiveInt | None = None
    generator_share: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The generator's width over the discriminator's. With all weights tied, it is 1."""
    generator: str | None = None
    """A model to start the generator from."""
    tying: Literal["embeddings", "none", "disentangled", "all"] = "embeddings"
    detection_weight: PositiveFloat = 50
    temperature: PositiveFloat = 1


class Electra(Objective[ElectraSettings]):
    Settings = ElectraSettings
    families = ("electra",)
    segments, token_types = 2, True
    pooling = ()
    recipes = {
        "tiny": {"detection_weight": 20},
        "small": {"embedding_width": 128},
        "base": {"generator_share": 1 / 3} | schedule(256, 766_000, 10_000, 2e-4),
        "large": {"mask_rate": 0.25} | schedule(2048, 400_000, 10_000, 2e-4),
    }

    def build(self) -> None:
        settings = self.settings
        width = settings.embedding_width or settings.width
        config = ElectraConfig(**bert_shape(settings, self.vocabulary), embedding_size=width)
        self.model = self.new_or_loaded(ElectraForPreTraining, config, self.start)
        self.generator = self.new_or_loaded(
            ElectraForMaskedLM, self._generator_config(), self._generator_start()
        )
        self.weights["detection"] = settings.detection_weight
        self._tie()

    @torch.no_grad()
    def head_start(self, log_frequencies: Tensor) -> None:
        if not self.settings.generator or self.settings.tying == "none":
            with parametrize.cached():  # a disentangled table follows the generator's by itself
                look_at_neighbours(self.model.electra)
        if not self.settings.generator:
            look_at_neighbours(self.generator.electra)
            self.generator.generator_lm_head.bias.copy_(log_frequencies)
        rate = torch.tensor(self.settings.mask_rate)
        self.model.discriminator_predictions.dense_prediction.bias.copy_(rate.logit())

    def example(self, sequence: Sequence, random: Random) -> Example:
        if random.random() < 0.05:
            sequence = sequence.shortened(int(random.integers(5, self.settings.length)))
        segments = (sequence,) if random.random() < 0.1 else sequence.halves(random)
        ids, types = self.vocabulary.frame(*(segment.ids for segment in segments))
        plain = self.vocabulary.plain[ids]
        chosen = masking.choose_tokens(plain, self.settings.mask_rate, random)
        return masking.corrupt(ids, chosen, self.vocabulary, random, masked=0.85, swapped=0) | {
            "token_type_ids": types,
            "detection": ids,
            "text": plain,
            "draws": random.random(len(ids), np.float32),
        }

    def forward(self, batch: Batch) -> dict[str, Term]:
        generator, chosen, real = self.generator, scored(batch), scored(batch, "detection")
        states = generator.electra(**inputs(batch)).last_hidden_state[chosen]
        logits = generator.generator_lm_head(generator.generator_predictions(states))
        original = torch.where(real, batch["detection"], batch["input_ids"])
        samples = sample(logits, batch["draws"][chosen], self.settings.temperature)
        corrupted = original.masked_scatter(chosen, samples)
        scores = self.model(**inputs(batch) | {"input_ids": corrupted}).logits
        replaced = corrupted != original  # so a correct sample counts as original
        # [CLS] and [SEP] are trained on, but are too easy to count in a measure.
        measured = yes_or_no(scores[batch["text"]], replaced[batch["text"]])
        detection = measured._replace(losses=yes_or_no(scores[real], replaced[real]).losses)
        return {"words": word_losses(logits, batch), "detection": detection}

    def save(self, folder: Path) -> None:
        self.generator.save_pretrained(folder / "generator")
        self.vocabulary.tokenizer.save_pretrained(folder / "generator")
        weights = self.model.state_dict()
        if self.settings.tying == "disentangled":
            weights = {name: w for name, w in weights.items() if ".parametrizations." not in name}
            for name in _TABLES:
                table = getattr(self.model.electra.embeddings, name).weight
                weights[f"electra.embeddings.{name}.weight"] = table.detach()
        self.model.save_pretrained(folder, state_dict=weights)

    def _generator_config(self) -> Any:
        config = copy.deepcopy(self.model.config)
        if self.settings.tying != "all":
            share, head_width = self.settings.generator_share, 64
            if self.settings.head_start:
                head_width = 16  # it takes two heads to look both ways
            heads = max(1, round(config.hidden_size * share) // head_width)
            config.num_attention_heads = heads
            config.hidden_size = max(2, round(config.hidden_size * share / heads)) * heads
            config.intermediate_size = 4 * config.hidden_size
        return config

    def _generator_start(self) -> Path | None:
        if self.settings.generator:
            return find_source(self.settings.generator).folder
        if self.start and not (self.start / "generator").is_dir():
            log.info("The generator starts from random weights. --set generator=MODEL names one.")
            return None
        return self.start and self.start / "generator"

    def _tie(self) -> None:
        tying, ours, theirs = self.settings.tying, self.model.electra, self.generator.electra
        shared = ["vocab_size"]
        shared += ["embedding_size", "max_position_embeddings"] if tying != "none" else []
        shared += ["hidden_size", "num_hidden_layers"] if tying == "all" else []
        for name in shared:
            if getattr(ours.config, name) != getattr(theirs.config, name):
                raise InvalidInputError(f"The generator's {name} is not the discriminator's.")
        # What is shared comes from the network that has been trained, if only one has.
        giver, taker = self.model, self.generator
        if self.settings.generator and not self.start:
            giver, taker = taker, giver
        elif self.settings.generator and tying in ("all", "embeddings"):
            log.info("The generator takes the discriminator's embeddings, unless tying is none.")
        if tying == "all":
            taker.electra = giver.electra
        elif tying == "embeddings":
            taker.electra.embeddings = giver.electra.embeddings
        elif tying == "disentangled":
            for name in _TABLES:
                table, source = getattr(ours.embeddings, name), getattr(theirs.embeddings, name)
                if not self.start:
                    table.weight.data.copy_(source.weight)
                parametrize.register_parametrization(table, "weight", _Offset(source))
        self.generator.generator_lm_head.weight = self.generator.get_input_embeddings().weight


class _Offset(nn.Module):
    """A table as the generator's plus a difference. Only the difference learns from detection."""

    def __init__(self, source: nn.Embedding) -> None:
        super().__init__()
        self.source = source

    def forward(self, difference: Tensor) -> Tensor:
        return self.source.weight.detach() + difference

    def right_inverse(self, table: Tensor) -> Tensor:
        return table - self.source.weight.detach()


@torch.no_grad()
def sample(logits: Tensor, draws: Tensor, temperature: float) -> Tensor:
    """One token from each row's softmax, by that row's uniform draw."""
    below = (logits.float() / temperature).softmax(-1).cumsum(-1)  # half precision loses the tail
    found = torch.searchsorted(below, draws[:, None] * below[:, -1:], right=True)
    return found[:, 0].clamp(max=logits.shape[1] - 1)
