"""SIGKILL a server at random under concurrent writes: python benchmarks/crash.py [ROUNDS]"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.crashes import survive

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print("Nothing lost or resurrected:", survive(folder, int([*sys.argv, 200][1])))
