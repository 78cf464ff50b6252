"""Tries the file readers on costly and on damaged files. The exit status is 1 if any falls short.

    python -m benchmarks.fuzz_readers [--seconds 120] [--seed 0] [--only ENDING]

Each costly file is read in a process of its own, which has the memory of a job's reader.
"""

import argparse
import multiprocessing
import random
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.data.readers import hard_files

USUAL_SIZE = 4000
MEMORY_BYTES = 1 << 30
MAX_GROWTH = 20  # This is for ten times the size. Quadratic work would grow a hundred times.
NOISE_SECONDS = 0.05
NOISE_MEGABYTES = 5
MAX_REFUSAL_SECONDS = 10


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(path):
    """Return the CPU seconds, the added peak memory in MB, and the outcome."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    before = megabytes("VmRSS")
    start = time.process_time()
    outcome = hard_files.outcome(path)
    return time.process_time() - start, megabytes("VmHWM") - before, outcome


def measure_apart(folder, name, content):
    path = hard_files.write(folder, name, content)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.data.readers.hard_files"])
    with ProcessPoolExecutor(1, context) as pool:
        result = pool.submit(measure, path).result()
    path.unlink()
    return result


def growth(folder, only):
    for name, make in hard_files.GROWING.items():
        if name.endswith(only):
            seconds, memory, _ = measure_apart(folder, name, make(USUAL_SIZE))
            more_seconds, more_memory, outcome = measure_apart(folder, name, make(10 * USUAL_SIZE))
            documents, rejections, _ = outcome
            time_is_linear = more_seconds < MAX_GROWTH * max(seconds, NOISE_SECONDS)
            memory_is_linear = more_memory < MAX_GROWTH * max(memory, NOISE_MEGABYTES)
            yield (
                time_is_linear and memory_is_linear and documents + rejections > 0,
                f"{name}: {seconds:.2f} s and {memory:.0f} MB; "
                f"at ten times the size, {more_seconds:.2f} s and {more_memory:.0f} MB",
            )


def refusals(folder, only):
    for name, (make, words) in hard_files.PAST_A_LIMIT.items():
        if name.endswith(only):
            seconds, memory, (_, _, message) = measure_apart(folder, name, make())
            yield (
                words in str(message) and seconds < MAX_REFUSAL_SECONDS,
                f"{name}: {seconds:.2f} s and {memory:.0f} MB: {str(message)[:70]}",
            )


def damage(folder, only, seed, seconds):
    """A damaged file may be rejected, but must not raise any other error or take long."""
    files = [item for item in hard_files.clean_files().items() if item[0].endswith(only)]
    deadline = time.monotonic() + seconds
    count = 0
    while files and time.monotonic() < deadline:
        case = f"{seed}-{count}"
        generator = random.Random(case)
        name, content = generator.choice(files)
        path = hard_files.write(folder, name, hard_files.damaged(content, generator))
        start = time.process_time()
        try:
            hard_files.outcome(path)
        except Exception as error:
            yield False, f"{name}, case {case}: {error!r}"
        if time.process_time() - start > 1:
            yield False, f"{name}, case {case}: over a second"
        count += 1
    yield True, f"{count:,} damaged files"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="how long to try damaged files")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="try only files with this ending")
    arguments = parser.parse_args()
    failures = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for results in (
            growth(folder, arguments.only),
            refusals(folder, arguments.only),
            damage(folder, arguments.only, arguments.seed, arguments.seconds),
        ):
            for passed, line in results:
                failures += not passed
                print("ok    " if passed else "FAILED", line, flush=True)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
