"""Measure how long a change to a watched folder takes to show in a server's search.

python benchmarks/watching.py FOLDER

It watches a copy of the folder, whose files must be text. It edits, renames and deletes five of
them, and then checks that another run embeds nothing.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from harness import serve

from galvan import defaults

CHANGED_FILES = 5
MAX_SECONDS = 30


def seconds_until_found(http, word, ids):
    start = time.monotonic()
    while time.monotonic() - start < MAX_SECONDS:
        reply = http.post("/v1/collections/c/search", json={"query": word, "mode": "keyword"})
        if [hit["id"] for hit in reply.json()["hits"]] == ids:
            return time.monotonic() - start
        time.sleep(0.05)
    raise SystemExit(f"A change did not show within {MAX_SECONDS} s.")


def time_changes(http, folder):
    seconds = defaultdict(list)
    files = sorted(path for path in folder.iterdir() if path.is_file())
    for number, file in enumerate(files[:CHANGED_FILES]):
        word = f"marker{number}"
        file.write_text(f"{file.read_text()}\n{word}\n")
        seconds["Edit"].append(seconds_until_found(http, word, [file.name]))
        renamed = file.rename(file.with_stem(f"renamed{number}"))
        seconds["Rename"].append(seconds_until_found(http, word, [renamed.name]))
        renamed.unlink()
        seconds["Deletion"].append(seconds_until_found(http, word, []))
    return seconds


def embedded_inputs(http):
    lines = http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("galvan_inputs_total"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    original = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch, serve(f"--model={defaults.EMBEDDER}") as server:
        _, http = server
        folder = shutil.copytree(original, Path(scratch, "docs"))
        index = [sys.executable, "-m", "galvan", "index", "c", folder, f"--url={http.base_url}"]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*index, "--watch"], **pipes) as watcher:
            try:
                if not any("Watching" in line for line in watcher.stderr):
                    raise SystemExit("The command ended before it began to watch.")
                for change, seconds in time_changes(http, folder).items():
                    print(f"{change}: {min(seconds):.1f} to {max(seconds):.1f} s")
            finally:
                watcher.kill()
        before = embedded_inputs(http)
        subprocess.run(index, check=True)
        print(f"Another run embedded {embedded_inputs(http) - before:.0f} passages.")


if __name__ == "__main__":
    main()
