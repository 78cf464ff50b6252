"""Builds the native kernels into the package. If that fails, the package works without them."""

import os
import runpy
import subprocess
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
KERNELS = runpy.run_path(str(ROOT / "server/galvan_core/runtime/native/build.py"))
IS_WANTED = KERNELS["is_supported"]() and not os.environ.get("GALVAN_NO_KERNELS")


class KernelsHook(BuildHookInterface):
    def dependencies(self):
        """ziglang is a C compiler in a Python package. It is large, so it is not always fetched."""
        needs_compiler = IS_WANTED and KERNELS["system_compiler"]() is None
        return ["ziglang>=0.14"] if needs_compiler else []

    def initialize(self, version, build_data):
        if not IS_WANTED:
            return
        try:
            library = KERNELS["build_library"]()
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The native kernels could not be built: {error}")
            return
        # The library uses nothing of Python's, so one wheel serves every version of Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
        build_data["artifacts"].append(library.relative_to(ROOT).as_posix())
