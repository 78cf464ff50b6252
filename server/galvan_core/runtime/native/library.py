"""Loads the compiled kernels, and finds those that this CPU can run."""

import os
import re
from functools import cache
from typing import Any

from cffi import FFI

from galvan_core.runtime.native.build import SOURCES, is_supported, library_path
from galvan_core.support.errors import InvalidInputError, ModelError

REFERENCE = "reference"

ffi: Any = FFI()  # The fields of its structs are known only at run time.
ffi.cdef(re.sub(r"(?m)^#.*$", "", (SOURCES / "galvan.h").read_text("utf-8")))


@cache
def library() -> Any:
    """Return the library. A call of any of its functions releases the GIL."""
    if not is_supported():
        raise ModelError("the native kernels are not written for this kind of machine")
    path = library_path()
    if not path.exists():
        raise ModelError("the native kernels are not built (install Galvan again to build them)")
    try:
        return ffi.dlopen(str(path))
    except OSError as error:
        raise ModelError(f"the native kernels do not load ({error})") from error


def instruction_sets() -> dict[str, Any]:
    """Return the kernels that this CPU can run, by name. The fastest are first."""
    kernels_by_name: dict[str, Any] = {}
    while kernels := library().galvan_kernels(len(kernels_by_name)):
        kernels_by_name[ffi.string(library().galvan_kernels_name(kernels)).decode()] = kernels
    return kernels_by_name


def choose_instruction_set() -> str:
    """Return the fastest instruction set, or the one that GALVAN_INSTRUCTION_SET names."""
    names = list(instruction_sets())
    wanted = os.environ.get("GALVAN_INSTRUCTION_SET")
    if wanted and wanted not in names:
        raise InvalidInputError(
            f"GALVAN_INSTRUCTION_SET is {wanted!r}, and this CPU has {', '.join(names)}."
        )
    if not wanted and names == [REFERENCE]:
        raise ModelError(
            "the native kernels need AVX2 or Arm's dot product, and this CPU has neither"
        )
    return wanted or names[0]
