"""Compare Galvan with sentence-transformers on real models, which this downloads.

python benchmarks/fidelity.py [MODEL...]

Exits with 1 if any model is outside its tolerance.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from galvan import Engine, EngineSettings
from galvan.engine import Embedder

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
    LONG,  # about a thousand tokens: past most limits, and past ModernBERT's local window
]
QUERY = "How high was the river?"


def embedder_errors(model: Embedder) -> dict[str, tuple[float, float]]:
    original = SentenceTransformer(model.name)
    errors = []
    for input_type in ["document", "query"][: 1 + bool(model.manifest.prompts)]:
        prompt = model.manifest.prompts.get(input_type)
        expected = original.encode(TEXTS, prompt=prompt, batch_size=1)
        vectors = model.embed(TEXTS, input_type=input_type).vectors
        errors.append(vectors - expected / np.linalg.norm(expected, axis=1, keepdims=True))
    alone = np.concatenate([model.embed([text]).vectors for text in TEXTS])
    with ThreadPoolExecutor(8) as pool:  # whole batches and single texts at once
        batches = [TEXTS, *([text] for text in TEXTS), TEXTS[:7] * 3]
        crowded = np.concatenate([result.vectors for result in pool.map(model.embed, batches)])
    drift = crowded - np.concatenate([alone, alone, *[alone[:7]] * 3])
    return {
        "distance": (np.linalg.norm(errors, axis=-1).max(), 1e-4),
        "batch drift": (np.abs(drift).max(), 1e-5),
    }


def reranker_errors(model) -> dict[str, tuple[float, float]]:
    pairs = [(query, text) for query in (QUERY, LONG) for text in TEXTS]
    expected = CrossEncoder(model.name).predict(pairs, activation_fn=torch.nn.Identity())
    logits = np.concatenate([model.rerank(query, TEXTS).logits for query in (QUERY, LONG)])
    return {"logit": (np.abs(logits - expected).max(), 1e-3)}


def main() -> int:
    failed = False
    for name in sys.argv[1:] or MODELS:
        with Engine(settings=EngineSettings(cache_mb=0)) as engine:
            model = engine.load(name)
            errors = (embedder_errors if isinstance(model, Embedder) else reranker_errors)(model)
        passed = all(error <= tolerance for error, tolerance in errors.values())
        figures = "  ".join(f"{measure} {error:.1e}" for measure, (error, _) in errors.items())
        print(f"{'ok  ' if passed else 'FAIL'} {name:62} {figures}", flush=True)
        failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
