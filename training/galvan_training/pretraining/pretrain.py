"""One pretraining run: prepare the corpus, build the objective, train it, and keep the encoder."""

import json
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from transformers import set_seed

from galvan.data.readers import ReadOptions
from galvan_core.support.errors import InvalidInputError, ModelError
from galvan_core.support.files import sync_tree
from galvan_export.verify.original import quieten
from galvan_training.loop import Outcome, Run, processes, train
from galvan_training.loop.reports import log
from galvan_training.pretraining.corpus import Corpus
from galvan_training.pretraining.examples import Examples
from galvan_training.pretraining.held_out import HeldOut, log_frequencies
from galvan_training.pretraining.objective import Objective
from galvan_training.pretraining.preparation import tokenised, trained_vocabulary
from galvan_training.pretraining.recipe import Recipe
from galvan_training.pretraining.text import Text
from galvan_training.pretraining.trainer import ObjectiveTrainer
from galvan_training.pretraining.vocabulary import KINDS, Ids, Vocabulary

_HELD_OUT_SHARE = 0.05
_FEWEST_SEQUENCES = 16


def pretrain(
    corpus: Iterable[str | Path],
    out: str | Path,
    *,
    objective: str | None = None,
    size: str | None = None,
    start: str | Path | None = None,
    held_out: Iterable[str | Path] = (),
    options: ReadOptions | None = None,
    **changes: Any,
) -> Outcome:
    """Pretrain on these files or folders, or resume doing so. Other keywords are settings.

    It is a tiny ELECTRA unless `objective` and `size` say otherwise, or `start` names a model.
    """
    quieten()
    if start and size:
        raise InvalidInputError("With --from, the size is the model's own. Leave --size out.")
    if start:
        recipe = Recipe.continuing(str(start), objective, changes)
    else:
        recipe = Recipe.new(str(objective or "electra"), str(size or "tiny"), changes)
    settings = recipe.settings
    reading = options or ReadOptions(), settings.documents
    apart = Text(_paths(held_out), *reading, without=[Path(out)])
    text = Text(_paths(corpus), *reading, without=[Path(out), *apart.paths])
    record = {"objective": recipe.name, "start": start and str(start), "corpus": text.digest}
    record |= {"held_out": apart.digest if apart.paths else None}
    with Run(Path(out), record | {"settings": settings.model_dump()}) as run:
        if run.outcome:
            log.info("This run has finished already.")
            return run.outcome
        vocabulary = _vocabulary(run, recipe, text)
        training, unseen = _splits(text, apart, vocabulary, recipe)
        counts = training.counts(vocabulary.size)
        unigram = log_frequencies(counts, vocabulary.plain)
        set_seed(settings.seed)
        built = recipe.objective(settings, vocabulary, recipe.start)
        if vocabulary.size > built.model.config.vocab_size:
            raise ModelError(f"The tokenizer of {start} has more tokens than the model has.")
        if settings.head_start:
            built.head_start(unigram)
        examples = Examples(built, training, settings.seed)
        if run.main:
            _announce(recipe, built, training, len(examples.bounds))
            _warn_of_unknown(counts, vocabulary)
        trainer = partial(ObjectiveTrainer, built, examples)
        outcome = train(run, settings, trainer, HeldOut(built, unseen, unigram))
        run.finish(outcome, partial(_save, built))
        return outcome


def _paths(given: Iterable[str | Path]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | Path) else list(map(Path, given))


def _vocabulary(run: Run, recipe: Recipe, text: Text) -> Vocabulary:
    """The run keeps its own copy: a tokenizer trained twice on one text can come out otherwise."""
    settings, own = recipe.settings, run.work / "tokenizer"
    if run.main and not own.exists():
        source = recipe.start or settings.tokenizer
        if source in KINDS:
            sentinels = recipe.objective.sentinels
            source = trained_vocabulary(text, settings.tokenizer, settings.vocabulary, sentinels)
        draft = own.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        Vocabulary.load(source).tokenizer.save_pretrained(draft)
        sync_tree(draft)
        draft.rename(own)
    processes.wait()
    vocabulary = Vocabulary.load(own)
    vocabulary.tokenizer.model_max_length = settings.positions
    types = ["token_type_ids"] if recipe.objective.token_types else []
    names = ["input_ids", *types, "attention_mask"]
    vocabulary.tokenizer.init_kwargs["model_input_names"] = names
    vocabulary.tokenizer.model_input_names = names
    return vocabulary


def _splits(
    text: Text, apart: Text, vocabulary: Vocabulary, recipe: Recipe
) -> tuple[Corpus, Corpus]:
    settings, corpus = recipe.settings, tokenised(text, vocabulary)
    _check(corpus, "corpus", 2 if apart.paths else 4, _FEWEST_SEQUENCES * settings.length)
    if not apart.paths:
        return corpus.split(min(settings.held_out_tokens, int(_HELD_OUT_SHARE * corpus.size)))
    unseen = tokenised(apart, vocabulary)
    _check(unseen, "held-out text", 2, settings.length)
    return corpus, unseen


def _check(corpus: Corpus, name: str, documents: int, tokens: int) -> None:
    if not corpus.size:
        raise InvalidInputError(f"The {name} holds no text.")
    if corpus.size < tokens:
        raise InvalidInputError(
            f"The {name} is too small: {corpus.size:,} tokens, where {tokens:,} are the fewest "
            "that can be run. A useful encoder takes millions."
        )
    if len(corpus.documents) < documents:
        raise InvalidInputError(
            f"The {name} needs at least {documents} documents, and has {len(corpus.documents)}. In "
            "a .txt file, a blank line ends a document; --set documents=line makes each line one."
        )


def _announce(recipe: Recipe, built: Objective[Any], corpus: Corpus, sequences: int) -> None:
    settings, passes = recipe.settings, ""
    if settings.steps:
        examples = settings.steps * settings.batch_size * settings.accumulate * processes.count()
        passes = f", {examples / sequences:,.1f} times over"
    log.info(
        f"Pretraining {recipe.name}, {built.model.base_model.num_parameters():,} parameters, on "
        f"{corpus.size:,} tokens in {len(corpus.documents):,} documents{passes}."
    )


def _warn_of_unknown(counts: Ids, vocabulary: Vocabulary) -> None:
    unknown = vocabulary.tokenizer.unk_token_id
    if unknown not in (None, vocabulary.separator) and counts[unknown] > 0.01 * counts.sum():
        log.warning(
            f"Warning: the tokenizer does not know {counts[unknown] / counts.sum():.0%} of the "
            "text's tokens. Use --tokenizer byte-bpe, or a larger vocabulary."
        )


def _save(objective: Objective[Any], folder: Path) -> None:
    objective.save(folder)
    objective.vocabulary.tokenizer.save_pretrained(folder)
    if objective.pooling:  # in sentence-transformers' files, which the exporter reads too
        width = objective.model.config.hidden_size
        pooling = {"embedding_dimension": width, "pooling_mode": objective.pooling}
        modules = [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
        ]
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling, indent=2))
        (folder / "modules.json").write_text(json.dumps(modules, indent=2))
