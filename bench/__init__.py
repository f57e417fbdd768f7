"""The benchmarks. docs/speed.md has their method and their figures."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))  # For the harness.
