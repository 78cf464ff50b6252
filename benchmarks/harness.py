"""What the benchmarks share: an argument parser, a server on loopback, and memory readings."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx


def argument_parser(description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def full_text(document) -> str:
    """Return a document's title and text, joined as a collection joins them to embed them."""
    return f"{document.title} {document.text}" if document.title else document.text


@contextmanager
def serve(*flags: str, capped: bool = False):
    """Start `galvan serve` as a child process, and yield the process and an HTTP client.

    A capped server has 2 GB of memory and 512 file handles.
    """
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        command = [sys.executable, "-m", "galvan", "serve", "--port=0", "--no-token-ids"]
        command += [f"--data={Path(scratch, 'data')}", *flags]
        if capped:
            command = ["prlimit", f"--data={2**31}", "--nofile=512", *command]
        with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
            try:
                url = _wait_for_url(process, log)
                limits = httpx.Limits(max_connections=None)
                with httpx.Client(
                    base_url=url, timeout=300, limits=limits, trust_env=False
                ) as http:
                    yield process, http
            finally:
                if process.poll() is not None or "raised" in log.read_text():
                    print(log.read_text()[-5000:], file=sys.stderr)
                process.kill()


def _wait_for_url(process: subprocess.Popen, log: Path) -> str:
    while process.poll() is None:
        match = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())
        if match:
            return match[0]
        time.sleep(0.05)
    raise SystemExit(log.read_text())


def resident_mb(pid: int | str = "self", *, peak: bool = False) -> float:
    """Return a process's resident memory. This works only on Linux."""
    status = Path(f"/proc/{pid}/status").read_text()
    field = "VmHWM" if peak else "VmRSS"
    kibibytes = int(re.search(rf"{field}:\s+(\d+)", status)[1])
    return kibibytes * 1024 / 1e6
