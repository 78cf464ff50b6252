"""Measure throughput from text to vector, beside ONNX Runtime, OpenVINO and CTranslate2.

python benchmarks/runtimes.py PASSAGES SCRATCH [--embedder MODEL]

MODEL must have BERT's shape, mean pooling and no prompts. The other libraries are driven as Galvan
drives itself: texts are sorted by length into batches of 256 tokens, each core runs its own batch,
and a lone text gets all the cores. OpenVINO's int8 is calibrated on the kind of text that is timed.
"""

import os

# OpenVINO reports usage unless it believes that it is in a CI run.
os.environ |= {"CI": "true", "DO_NOT_TRACK": "1", "OPENBLAS_NUM_THREADS": "1"}

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import ctranslate2
import nncf
import numpy as np
import openvino
import torch
from traffic import TextPool, rotated, speed_parser
from transformers import AutoModel

from galvan import Engine, EngineSettings, ExportOptions
from galvan_core.runtime.inputs import pad
from galvan_core.support.cores import usable_cores

CORES = usable_cores()
BATCH_TOKENS = 256
SETTLING_SECONDS = 0.3  # A library's threads spin for a while after its last call.


def padded_inputs(batch) -> dict:
    arrays = pad(batch, padding_id=0)
    return {name: arrays[name] for name in ("input_ids", "attention_mask")}


def batches_by_length(inputs) -> list[list[int]]:
    """Return the inputs' positions, in batches that hold BATCH_TOKENS with their padding."""
    remaining = sorted(range(len(inputs)), key=lambda position: -len(inputs[position]))
    batches = []
    while remaining:
        size = max(1, BATCH_TOKENS // len(inputs[remaining[0]]))
        batches.append(remaining[:size])
        remaining = remaining[size:]
    return batches


def rival_embedder(tokenizer, encode):
    """Wrap a function from a batch of inputs to their padded token vectors."""
    threads = ThreadPoolExecutor(CORES)

    def embed(texts: list[str]) -> np.ndarray:
        inputs = tokenizer.encode(texts)
        sums = [None] * len(texts)

        def run(positions: list[int]) -> None:
            batch = [inputs[position] for position in positions]
            for position, rows in zip(positions, encode(batch), strict=True):
                sums[position] = rows[: len(inputs[position])].sum(axis=0)

        if len(texts) == 1:
            run([0])
        else:
            list(threads.map(run, batches_by_length(inputs)))
        return np.array(sums) / np.linalg.norm(sums, axis=1, keepdims=True)

    return embed


def convert_for_openvino(name: str, sample) -> dict:
    example = {key: torch.tensor(rows) for key, rows in padded_inputs(sample[:2]).items()}
    graph = openvino.convert_model(AutoModel.from_pretrained(name), example_input=example)
    calibration = nncf.Dataset([padded_inputs([tokens]) for tokens in sample])
    quantized = nncf.quantize(graph.clone(), calibration, model_type=nncf.ModelType.TRANSFORMER)
    return {"float32": graph, "int8": quantized}


def openvino_encoder(graph, precision: str, streams: int):
    config = {
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": CORES,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    if precision == "float32":  # Its default is bfloat16, on a CPU that has it.
        config["INFERENCE_PRECISION_HINT"] = "f32"
    model = openvino.compile_model(graph, "CPU", config)
    requests = {}

    def encode(batch):
        thread = threading.get_ident()
        if thread not in requests:
            requests[thread] = model.create_infer_request()
        return requests[thread].infer(padded_inputs(batch), share_inputs=True, share_outputs=True)[
            0
        ]

    return encode


def convert_for_ctranslate2(name: str, folder: Path) -> Path | None:
    try:
        ctranslate2.converters.TransformersConverter(name).convert(str(folder), force=True)
    except ValueError:
        print("CTranslate2 cannot run this model's family, so it is left out.")
        return None
    return folder


def ctranslate2_encoder(folder: Path, precision: str, streams: int):
    threads = {"inter_threads": streams, "intra_threads": CORES // streams}
    model = ctranslate2.Encoder(str(folder), compute_type=precision, **threads)

    def encode(batch):
        output = model.forward_batch([tokens.ids.tolist() for tokens in batch])
        return np.array(output.last_hidden_state)

    return encode


def galvan_embedder(name: str, runtime: str, precision: str):
    engine = Engine(settings=EngineSettings(runtime=runtime, cache_mb=0, lone_threads=None))
    model = engine.load(name, options=ExportOptions(precision=precision))
    return lambda texts: model.embed(texts).vectors


def print_row(label: str, libraries: dict, calls: list[list[str]], exact, rounds: int) -> None:
    expected = np.concatenate([exact(texts) for texts in calls])
    cosines = {}
    for name, embed in libraries.items():  # This also warms them up.
        cosines[name] = (np.concatenate([embed(texts) for texts in calls]) * expected).sum(axis=1)
    rates = {name: [] for name in libraries}
    for round_number in range(rounds):
        for name, embed in rotated(libraries, round_number):
            time.sleep(SETTLING_SECONDS)
            start = time.perf_counter()
            for texts in calls:
                embed(texts)
            rates[name].append(len(expected) / (time.perf_counter() - start))
    for name in libraries:
        ratio = median(np.divide(rates["native"], rates[name]))
        print(
            f"| {label} | {name} | {median(rates[name]):.1f} | {ratio:.2f} "
            f"| {cosines[name].mean():.4f} | {cosines[name].min():.4f} |",
            flush=True,
        )


def main(args) -> None:
    pool = TextPool(args)
    with Engine(args.embedder) as engine:
        tokenizer = engine.embedder().tokenizer
    sample = tokenizer.encode(pool.take(passages=16, sentences=48))
    graphs = convert_for_openvino(args.embedder, sample)
    converted = convert_for_ctranslate2(args.embedder, args.scratch / "ctranslate2")
    workloads = {
        "passages": [pool.take(passages=64 // args.fewer)],
        "sentences": [pool.take(sentences=1024 // args.fewer)],
        "lone": [[text] for text in pool.take(sentences=200 // args.fewer)],
    }
    exact = galvan_embedder(args.embedder, "native", "float32")
    print("| Workload | Library | Texts a second | Native's ratio | Mean cosine | Worst |")
    for precision, graph in graphs.items():
        libraries = {
            name: galvan_embedder(args.embedder, name, precision) for name in ("native", "onnx")
        }
        for workload, calls in workloads.items():
            streams = 1 if workload == "lone" else CORES
            encoders = {"OpenVINO": openvino_encoder(graph, precision, streams)}
            if converted:
                encoders["CTranslate2"] = ctranslate2_encoder(converted, precision, streams)
            for name, encode in encoders.items():
                libraries[name] = rival_embedder(tokenizer, encode)
            print_row(f"{precision} {workload}", libraries, calls, exact, args.rounds)


if __name__ == "__main__":
    parser = speed_parser(__doc__)
    parser.add_argument("scratch", type=Path, help="a folder for the converted model")
    parser.add_argument("--fewer", type=int, default=1, help="divide each round's texts by this")
    main(parser.parse_args())
