"""Builds and runs the C property tests in c/, here and on emulated CPUs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from galvan_core.runtime.native import build
from galvan_core.runtime.native.library import REFERENCE, instruction_sets

TEST_SOURCES = sorted(Path(__file__).with_name("c").glob("*.c"))
# Structs are built with the fields that matter named, and the others left as zero.
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wno-missing-field-initializers", "-Werror"]
SANITIZERS = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build_tests(compiler, machine, folder):
    compiler = [*compiler, *WARNINGS]
    objects = build.compile_objects(compiler, machine, folder)
    program = folder / "tests"
    command = [*compiler, f"-I{build.SOURCES}", *TEST_SOURCES, *objects, "-lm", "-o", program]
    subprocess.run(command, check=True)
    return program


def passing_instruction_sets(*command, seeds):
    result = subprocess.run([*command, str(seeds)], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def build_with_zig(machine, folder):
    """Build as a machine with no compiler does, but statically, so that it can be emulated."""
    return build_tests(
        [*build.ZIG, *build.FLAGS, "-target", f"{machine}-linux-musl"], machine, folder
    )


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.mark.skipif(not build.is_supported() or not build.system_compiler(), reason="needs cc")
@pytest.mark.slow
def test_every_instruction_set_of_this_cpu_under_the_sanitizers(tmp_path):
    compiler = [*build.system_compiler(), *build.FLAGS, *SANITIZERS]
    program = build_tests(compiler, build.this_machine(), tmp_path)
    assert [*passing_instruction_sets(program, seeds=200), REFERENCE] == list(instruction_sets())


@needs("qemu-aarch64")
@pytest.mark.slow
def test_arms_dot_product_is_right_and_is_chosen_only_where_it_exists(tmp_path):
    program = build_with_zig("aarch64", tmp_path)
    emulate = ["qemu-aarch64", "-cpu"]
    assert passing_instruction_sets(*emulate, "neoverse-n1", program, seeds=100) == ["neon-dot"]
    assert passing_instruction_sets(*emulate, "cortex-a72", program, seeds=1) == []


@needs("qemu-x86_64")
@pytest.mark.slow
def test_older_x86_cpus_are_given_no_instruction_that_they_lack(tmp_path):
    program = build_with_zig("x86_64", tmp_path)
    emulate = ["qemu-x86_64", "-cpu"]
    assert passing_instruction_sets(*emulate, "Haswell", program, seeds=20) == ["avx2"]
    assert passing_instruction_sets(*emulate, "SandyBridge", program, seeds=1) == []
