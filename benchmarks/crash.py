"""Kill a server at random under concurrent writes, and check that no write is lost or undone.

python benchmarks/crash.py [ROUNDS]
"""

import sys
import tempfile
from pathlib import Path

from harness import argument_parser

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.crashes import survive

if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print("No write was lost or undone:", survive(folder, args.rounds))
