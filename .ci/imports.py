"""Checks who may import whom, with import-linter.

import-linter reads packages, so it is given one that is laid out as the wheel is: with the root
files in minutely/_root.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
with tempfile.TemporaryDirectory() as folder:
    package = shutil.copytree(
        ROOT / "minutely", Path(folder, "minutely"), ignore=shutil.ignore_patterns("static")
    )
    (package / "_root").mkdir()
    (package / "_root/__init__.py").touch()
    for name in ("api.py", "cron.py", "exec.py"):
        shutil.copy(ROOT / name, package / "_root")
    shutil.copy(ROOT / "pyproject.toml", folder)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    sys.exit(
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": folder}).returncode
    )
