"""Measure each instruction set's kernels on one core, and their share of the CPU's limit.

python benchmarks/instruction_sets.py PASSAGES [--embedder MODEL]

Only the multiply-adds of matrix products are counted, but all of the model's time is. The limit is
the rate of a loop of independent instructions, which needs an x86 CPU and a C compiler.
"""

import subprocess
import tempfile
import time
from pathlib import Path

from traffic import TextPool, speed_parser

from galvan import ExportOptions
from galvan_core.bundle.architecture import Architecture
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.runtime.native.library import REFERENCE, instruction_sets
from galvan_core.runtime.native.runtime import NativeRuntime
from galvan_core.support.batching import batched
from galvan_export.cache import find_bundle

# The instruction that does the multiply-adds, and how many one of them does.
INSTRUCTIONS = {
    ("avx512-vnni", "float32"): ("vfmadd231ps %zmm14, %zmm15, %zmm", 16),
    ("avx512-vnni", "int8"): ("vpdpbusd %zmm14, %zmm15, %zmm", 64),
    ("avx512", "float32"): ("vfmadd231ps %zmm14, %zmm15, %zmm", 16),
    ("avx-vnni", "float32"): ("vfmadd231ps %ymm14, %ymm15, %ymm", 8),
    ("avx-vnni", "int8"): ("{vex} vpdpbusd %ymm14, %ymm15, %ymm", 32),
    ("avx2", "float32"): ("vfmadd231ps %ymm14, %ymm15, %ymm", 8),
}
REGISTERS = 12
REPEATS = 200_000_000


def limit(instruction: str, multiply_adds: int) -> float:
    """Return the multiply-adds a second of a loop that does nothing else."""
    body = "".join(f"{instruction}{register};" for register in range(REGISTERS))
    source = f'int main() {{ asm("vzeroall"); for (int i = 0; i < {REPEATS}; i++) asm("{body}"); }}'
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "loop")
        subprocess.run(
            ["cc", "-O2", "-x", "c", "-", "-o", program], input=source.encode(), check=True
        )
        start = time.perf_counter()
        subprocess.run([program], check=True)
        return REPEATS * REGISTERS * multiply_adds / (time.perf_counter() - start)


def count_multiply_adds(architecture: Architecture, lengths: list[int]) -> int:
    """This assumes a feed-forward network that is four times as wide as the model."""
    width = architecture.width
    per_layer = sum(12 * width**2 * length + 2 * width * length**2 for length in lengths)
    return len(architecture.layers) * per_layer


def best_seconds(session, inputs, rounds: int) -> float:
    batches = list(batched(inputs, weight=len, max_weight=240))
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for batch in batches:
            session.run(batch, "embedding")
        times.append(time.perf_counter() - start)
    return min(times)


def main(args) -> None:
    pool = TextPool(args)
    workloads = {"passages": pool.take(passages=32), "sentences": pool.take(sentences=512)}
    print("| Kernels | Precision | Texts | Texts a second | Billion multiply-adds | Of the limit |")
    for precision in ("float32", "int8"):
        bundle = find_bundle(args.embedder, ExportOptions(precision=precision))
        for name in [name for name in instruction_sets() if name != REFERENCE]:
            session = NativeRuntime(name).load(bundle, "task")
            instruction = INSTRUCTIONS.get((name, precision))
            for workload, texts in workloads.items():
                inputs = Tokenizer(bundle).encode(texts)
                seconds = best_seconds(session, inputs, args.rounds)
                work = count_multiply_adds(Architecture.read(bundle.path), list(map(len, inputs)))
                share = f"{work / seconds / limit(*instruction):.0%}" if instruction else ""
                rates = f"{len(texts) / seconds:.1f} | {work / seconds / 1e9:.0f}"
                print(f"| {name} | {precision} | {workload} | {rates} | {share} |", flush=True)


if __name__ == "__main__":
    main(speed_parser(__doc__).parse_args())
