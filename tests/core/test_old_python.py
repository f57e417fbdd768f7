import os
import shutil
import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_names_a_python_that_is_too_old_and_leaves_nothing_behind(tmp_path):
    for name in ("Makefile", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text(
        "import sys; sys.version_info = (3, 10, 12, 'final', 0)"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path), "PIP_NO_INDEX": "1"}
    command = ["make", "--silent", "run", f"PYTHON={sys.executable}", "VENV=.venv"]
    result = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, "Python 3.11" in result.stdout + result.stderr) == (2, True)
    assert not (tmp_path / ".venv").exists()
