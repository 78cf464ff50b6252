"""Fuzzes the tokenizer and the splitter with seeded hard texts, and checks that both are linear.

    python benchmarks/fuzz_texts.py [--seconds 120] [--seed 0] [TOKENIZER.json ...]

With no files, it trains a small tokenizer of each kind. It exits with 1 if a check fails.
"""

import itertools
import os
import random
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import tokenizers
from harness import argument_parser

from galvan.search import Chunking
from galvan.search.splitting import split
from galvan_core.bundle.tokenizer import Tokenizer

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests import texts

MAX_LENGTH = 256
USUAL_CHARACTERS = 30_000
MAX_GROWTH = 25  # This is for ten times the text, and quadratic work would give 100.
NOISE = {"seconds": 0.02, "MB": 4}  # A smaller measurement counts as this.


def check_passages(tokenizer: Tokenizer, title: str | None, text: str, tokens: int) -> None:
    covered = 0
    chunking = Chunking(tokens=tokens, overlap=tokens // 8)
    for (start, end), model_input in split(title, text, tokenizer, chunking):
        assert not text[covered:start].strip(), "text was lost"
        covered = max(covered, end)
        # A character is never divided, however many tokens it has.
        is_indivisible = end - start == 1
        assert is_indivisible or tokenizer.count(model_input) <= tokens, "a passage is too long"
    assert not text[covered:].strip(), "the end was lost"


def check_results(tokenizer: Tokenizer, seed: int) -> None:
    generator = random.Random(seed)
    text = texts.hard_text(seed, generator.randrange(USUAL_CHARACTERS), 9000)
    texts.check_whole(tokenizer, text)
    for side in ("left", "right"):
        prompt = generator.choice(["", "query: "])
        texts.check_truncated(tokenizer, text, side, prompt, generator.choice([None, 20]))
    title = generator.choice([None, "red fish", texts.hard_text(seed + 1, 500, 300)])
    check_passages(tokenizer, title, text, generator.choice([16, 64, tokenizer.token_budget]))


def resident_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cost(work: Callable[[str], object], text: str) -> dict[str, float]:
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before = resident_megabytes("VmRSS")
    start = time.process_time()
    work(text)
    return {"seconds": time.process_time() - start, "MB": resident_megabytes("VmHWM") - before}


def check_growth(tokenizer: Tokenizer, seed: int) -> None:
    """Each run in the text grows tenfold, since it is long runs that can be quadratic."""
    units = random.Random(seed).choices(texts.UNITS, k=3)
    chunking = Chunking(tokens=tokenizer.token_budget, overlap=tokenizer.token_budget // 8)
    works: dict[str, Callable[[str], object]] = {
        "truncating": lambda text: tokenizer.encode([text]),
        "tokenising": lambda text: list(tokenizer.split([text])),
        "splitting": lambda text: deque(split(None, text, tokenizer, chunking), 0),
    }
    for name, work in works.items():
        usual, tenfold = (
            cost(work, "".join(unit * (size // 3 // len(unit)) for unit in units))
            for size in (USUAL_CHARACTERS, 10 * USUAL_CHARACTERS)
        )
        for measure, noise in NOISE.items():
            is_linear = tenfold[measure] <= MAX_GROWTH * max(usual[measure], noise)
            assert is_linear, f"{name} {units!r} took {usual} and then {tenfold}"


def load(files: list[Path]) -> Iterator[tuple[str, Tokenizer]]:
    makers = {file.name: partial(tokenizers.Tokenizer.from_file, str(file)) for file in files}
    makers = makers or {kind: partial(texts.trained_tokenizer, kind) for kind in texts.KINDS}
    for name, make in makers.items():
        with tempfile.TemporaryDirectory() as folder:
            yield name, Tokenizer(texts.tokenizer_bundle(make(), folder, MAX_LENGTH))


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    named_tokenizers = itertools.cycle(list(load(args.files)))
    deadline = time.monotonic() + args.seconds
    failures = 0
    seed = args.seed
    while time.monotonic() < deadline:
        name, tokenizer = next(named_tokenizers)
        check = check_growth if seed % 23 == 22 else check_results
        try:
            check(tokenizer, seed)
        except AssertionError as error:
            failures += 1
            print(f"{name}, seed {seed}, {check.__name__}: {error}", flush=True)
        seed += 1
    print(f"{seed - args.seed} cases, {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
