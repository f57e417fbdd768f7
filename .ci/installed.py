"""Checks a minutely that is installed with no extras. Run this with the installation's Python."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from harness import Daemon, soon, until

assert not [name for name in ("app", "api", "cron", "exec") if find_spec(name)], (
    "the wheel exposes a root file"
)
assert find_spec("minutely").origin.startswith(sys.prefix)
with tempfile.TemporaryDirectory() as folder:
    daemon = Daemon(folder, program=[str(Path(sys.executable).with_name("minutely")), "serve"])
    try:
        daemon.start().add("touch hello", cron=soon(4)[0])
        until((daemon.folder / "hello").exists)
        assert "touch hello" in daemon.cli("ls").stdout
        for path in ("/", "/static/main.js", "/metrics", "/openapi.json"):
            assert daemon.request("GET", path).status == 200, path
        assert daemon.stop() == 0
    finally:
        daemon.close()
print(f"the installed package works on Python {sys.version.split()[0]}")
