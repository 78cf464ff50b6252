"""Compare Galvan with sentence-transformers on real models, which this downloads.

python benchmarks/fidelity.py [MODEL...]

The exit status is 1 if any model is outside its tolerance.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from harness import argument_parser
from sentence_transformers import CrossEncoder, SentenceTransformer

from galvan import Engine, EngineSettings
from galvan.engine import Embedder, Reranker

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "cross-encoder/ms-marco-electra-base",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilbert-base-uncased",
    "albert/albert-base-v2",
    "answerdotai/ModernBERT-base",
]
LONG = " ".join(f"Gauge {n} on the river read {n * 37 % 101} at dawn." for n in range(90))
TEXTS = [
    "",
    " ",
    "bank",
    "A fisherman mended his nets on the bank of the river.",
    "東京は日本の首都です。",
    "Москва стоит на реке. مرحبا بالعالم. नमस्ते दुनिया 🙂",
    "  Two  spaces,\ta tab,\nand ``quotes'' round a café ",
    LONG[:900],
    LONG,  # About 1,000 tokens, which exceeds most limits and ModernBERT's local window.
]
QUERY = "How high was the river?"
TOLERANCES = {"distance": 1e-4, "batch drift": 1e-5, "logit": 1e-3}


def largest_distance(model: Embedder) -> float:
    reference = SentenceTransformer(model.name)
    prompts = model.manifest.prompts
    input_types = ["document", "query"] if prompts else ["document"]
    distances = []
    for input_type in input_types:
        expected = reference.encode(TEXTS, prompt=prompts.get(input_type), batch_size=1)
        expected = expected / np.linalg.norm(expected, axis=1, keepdims=True)
        vectors = model.embed(TEXTS, input_type=input_type).vectors
        distances.append(np.linalg.norm(vectors - expected, axis=1))
    return np.max(distances)


def batch_drift(model: Embedder) -> float:
    """Return the largest change in a component when a text is batched with other callers' texts."""
    alone = {text: model.embed([text]).vectors[0] for text in TEXTS}
    single_texts = [[text] for text in TEXTS]
    requests = [TEXTS, *single_texts, TEXTS[:7] * 3]
    with ThreadPoolExecutor(8) as threads:
        batched = np.concatenate([result.vectors for result in threads.map(model.embed, requests)])
    expected = np.array([alone[text] for request in requests for text in request])
    return np.abs(batched - expected).max()


def largest_logit_error(model: Reranker) -> float:
    queries = [QUERY, LONG]
    pairs = [(query, text) for query in queries for text in TEXTS]
    expected = CrossEncoder(model.name).predict(pairs, activation_fn=torch.nn.Identity())
    logits = np.concatenate([model.rerank(query, TEXTS).logits for query in queries])
    return np.abs(logits - expected).max()


def check(name: str) -> bool:
    with Engine(settings=EngineSettings(cache_mb=0)) as engine:
        model = engine.load(name)
        if isinstance(model, Embedder):
            errors = {"distance": largest_distance(model), "batch drift": batch_drift(model)}
        else:
            errors = {"logit": largest_logit_error(model)}
    passed = all(error <= TOLERANCES[metric] for metric, error in errors.items())
    verdict = "ok" if passed else "FAIL"
    figures = "  ".join(f"{metric} {error:.1e}" for metric, error in errors.items())
    print(f"{verdict:4} {name:62} {figures}", flush=True)
    return passed


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    results = [check(name) for name in parser.parse_args().models]
    sys.exit(0 if all(results) else 1)
