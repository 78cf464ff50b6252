"""Compiles the kernels. The package's build runs this file, which imports none of ours."""

import hashlib
import importlib.util
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

SOURCES = Path(__file__).with_name("c")

# Without contraction, every version of a loop rounds alike, so no result depends on its batch.
FLAGS = ["-std=gnu11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fPIC", "-pthread"]

_AVX2 = ["-mavx2", "-mfma"]
_AVX512 = [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq"]
# For each machine, its instruction sets' files and the flags that only those files are given.
INSTRUCTION_SETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {
        "avx2": _AVX2,
        "avx_vnni": [*_AVX2, "-mavxvnni"],
        "avx512": _AVX512,
        "avx512_vnni": [*_AVX512, "-mavx512vnni"],
    },
    "aarch64": {"neon_dot": ["-march=armv8.2-a+dotprod"]},
}
# zig names Arm's features in its own way, and would otherwise compile for this very CPU.
_ZIG_FLAGS = {"-march=armv8.2-a+dotprod": "-mcpu=baseline+dotprod"}
ZIG = [sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline"]


def this_machine() -> str:
    return platform.machine().replace("arm64", "aarch64")


def is_supported() -> bool:
    return sys.platform in ("linux", "darwin") and this_machine() in INSTRUCTION_SETS


def library_path() -> Path:
    """The name holds a hash of the sources, so a library built from older ones is never loaded."""
    digest = hashlib.sha256()
    for path in [Path(__file__), *sorted(SOURCES.rglob("*.[ch]"))]:
        digest.update(path.read_bytes())
    return SOURCES.with_name(f"kernels-{digest.hexdigest()[:12]}.so")


def system_compiler() -> list[str] | None:
    """Return the machine's C compiler, if it has one that knows every instruction set."""
    all_flags = chain.from_iterable(INSTRUCTION_SETS[this_machine()].values())
    try:
        compiler = shlex.split(os.environ.get("CC", "cc"))
        command = [*compiler, *all_flags, "-x", "c", "-c", "-", "-o", os.devnull]
        subprocess.run(command, input=b"#include <pthread.h>", capture_output=True, check=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        return None
    return compiler


def compile_objects(compiler: Sequence[str], machine: str, folder: Path) -> list[str]:
    """Compile every source for that machine into the folder, and return the objects' paths."""
    sources: dict[Path, list[str]] = {path: [] for path in sorted(SOURCES.glob("*.c"))}
    spellings = _ZIG_FLAGS if "ziglang" in compiler else {}
    for name, flags in [*INSTRUCTION_SETS[machine].items(), ("reference", [])]:
        source = SOURCES / "instruction_sets" / f"{name}.c"
        sources[source] = [spellings.get(flag, flag) for flag in flags]

    def compile_one(source: Path) -> str:
        output = str(folder / f"{source.stem}.o")
        subprocess.run([*compiler, *sources[source], "-c", source, "-o", output], check=True)
        return output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, sources))


def build_library() -> Path:
    """Build the library beside this file, unless it is there already."""
    library = library_path()
    if library.exists():
        return library
    compiler = system_compiler()
    if compiler is None and importlib.util.find_spec("ziglang") is None:
        raise OSError("there is no C compiler")
    compiler = [*(compiler or ZIG), *FLAGS]
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        objects = compile_objects(compiler, this_machine(), Path(folder))
        draft = Path(folder, library.name)
        subprocess.run([*compiler, "-shared", *objects, "-lm", "-o", draft], check=True)
        for older in library.parent.glob("kernels-*.so"):
            older.unlink()
        draft.replace(library)
    return library


if __name__ == "__main__":
    print(build_library())
