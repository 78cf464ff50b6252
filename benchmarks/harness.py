"""What the benchmarks share: a server of their own on loopback, and its memory."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx


@contextmanager
def serve(*flags: str, data: Path | None = None):
    """Yields `galvan serve` as a child process, and a client for it."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        command = [sys.executable, "-m", "galvan", "serve", "--port=0", "--no-token-ids"]
        command += [f"--data={data or Path(scratch, 'data')}", *flags]
        with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
            try:
                while not (url := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
                    if process.poll() is not None:
                        raise SystemExit(log.read_text())
                    time.sleep(0.05)
                limits = httpx.Limits(max_connections=None)
                with httpx.Client(
                    base_url=url[0], timeout=300, limits=limits, trust_env=False
                ) as client:
                    yield process, client
            finally:
                process.kill()


def resident_mb(pid: int | str = "self", *, peak: bool = False) -> float:
    """On Linux."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s+(\d+)", status)[1]) * 1024 / 1e6
