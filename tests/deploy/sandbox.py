"""A real systemd that runs the shipped unit, and nothing else of the machine's.

It has its own processes, mounts, network and host name, and it sees the disk as read-only.
Outside, there is only one empty control group for it to work in, which is removed afterwards.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from harness import ROOT, Api, Reply, lines, until

UNIT = (ROOT / "deploy/minutely.service").read_text()
NAMESPACES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
NAMESPACES += ["--net", "--uts", "--ipc", "--cgroup"]
FILES = {
    "minutely.service": UNIT.replace(
        "/opt/minutely/bin/minutely", f"/usr/bin/env {sys.executable} -m minutely"
    ),
    "test.target": "[Unit]\nWants=minutely.service\n",
    "sysinit.target": "[Unit]\nDefaultDependencies=no\n",
    "basic.target": "[Unit]\nDefaultDependencies=no\n",
    # By default systemd gives up after five starts in 10 s, which a busy machine may not manage.
    "system.conf.d/test.conf": "[Manager]\nDefaultStartLimitIntervalSec=1h\n",
}
# There is no journal. The capability lets the test's account read a Python in root's home.
ADDITIONS = f"""[Service]
StandardOutput=append:/run/minutely.log
AmbientCapabilities=CAP_DAC_READ_SEARCH
Environment="PYTHONPATH={ROOT}"
"""


def own_control_group():
    """The folder of this process's group in the cgroup2 tree, or None if no tree is mounted."""
    trees = [each.mountpoint for each in psutil.disk_partitions(True) if each.fstype == "cgroup2"]
    if not trees:
        return None
    (entry,) = [line for line in lines(Path("/proc/self/cgroup")) if line.startswith("0::")]
    return Path(trees[0], entry.removeprefix("0::/"))


def what_is_missing():
    """Why systemd cannot be booted here, or None if it can."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "it needs root on Linux"
    if not (Path("/lib/systemd/systemd").exists() and shutil.which("curl")):
        return "it needs systemd and curl"
    if subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode != 0:
        return "it needs namespaces"
    group = own_control_group()
    if not group or not os.access(group, os.W_OK):
        return "it needs a cgroup2 tree that can be written to"
    return None


class Systemd(Api):
    """A booted sandbox. The calls of `Api` go to the daemon inside."""

    until = staticmethod(until)

    def __init__(self, pid):
        self.pid = pid
        self.root = Path(f"/proc/{pid}/root")
        self.home = self.root / "run/home"

    def run(self, *command, **options):
        enter = ["nsenter", "--target", str(self.pid), "--all"]
        return subprocess.run([*enter, *command], capture_output=True, timeout=60, **options)

    def systemctl(self, *arguments):
        return self.run("systemctl", *arguments, check=True, text=True).stdout.strip()

    def show(self, name):
        """A property of the unit, such as MainPID."""
        return self.systemctl("show", "--value", "--property", name, "minutely")

    def send(self, method, path, payload, headers):
        """The status is 0 if nothing listens."""
        command = ["curl", "--silent", "--noproxy", "*", "--write-out", "%{http_code}"]
        command += ["--request", method, f"http://127.0.0.1:9092{path}"]
        for token in lines(self.root / "var/lib/minutely/token"):
            command += ["--header", f"Authorization: Bearer {token}"]
        if payload:
            command += ["--data-binary", "@-"]
        printed = self.run(*command, input=payload).stdout
        return Reply(int(printed[-3:]), printed[:-3], {})

    def is_healthy(self):
        return self.request("GET", "/healthz").status == 200

    @property
    def log(self):
        return "\n".join(lines(self.root / "run/minutely.log"))


@contextmanager
def booted(folder, *settings):
    """Boot with minutely enabled. The `settings` are further lines for the unit's [Service]."""
    additions = {"minutely.service.d/test.conf": ADDITIONS + "\n".join(settings)}
    for name, text in (FILES | additions).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with control_group() as group:
        join_group = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group]
        command = [*join_group, *NAMESPACES, "sh", Path(__file__).with_name("boot.sh"), folder]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as outer:
            try:
                yield wait_for_boot(outer)
            finally:
                outer.kill()  # This kills systemd, and the kernel then kills all that is inside.


def wait_for_boot(outer):
    def find_systemd():
        assert outer.poll() is None, "the sandbox did not boot"
        children = psutil.Process(outer.pid).children()
        return [child for child in children if child.name() == "systemd"]

    (process,) = until(find_systemd)
    systemd = Systemd(process.pid)
    until(lambda: systemd.run("systemctl", "is-active", "test.target").returncode == 0)
    return systemd


@contextmanager
def control_group():
    group = Path(tempfile.mkdtemp(prefix="minutely-test-", dir=own_control_group()))
    group.chmod(0o755)

    def remove():
        with suppress(OSError):  # A group is busy until its last process has gone.
            for folder, _, _ in os.walk(group, topdown=False):
                os.rmdir(folder)
        return not group.exists()

    try:
        yield group
    finally:
        until(remove)
