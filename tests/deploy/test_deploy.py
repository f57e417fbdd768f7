"""The files in deploy/, as far as they can be tried with no container engine."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from signal import SIGKILL

import psutil
import pytest
from harness import ROOT, clean_environment, free_port, is_alive, lines, until
from troubles import APP, HAS_NAMESPACES

from minutely.schedule.times import duration

UNIT = (ROOT / "deploy/minutely.service").read_text()
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def variables(text, start):
    return dict(
        re.findall(r"(MINUTELY_\w+)=(\S+)", " ".join(re.findall(f"^{start}.*", text, re.MULTILINE)))
    )


def test_the_prometheus_rules():
    subprocess.run(
        [tool("promtool"), "test", "rules", Path(__file__).with_name("prometheus-rules-test.yaml")],
        check=True,
    )


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "minutely.service"
    unit.write_text(UNIT.replace("/opt/minutely/bin/minutely", sys.executable))
    result = subprocess.run(
        [tool("systemd-analyze"), "verify", "--man=no", unit], capture_output=True, text=True
    )
    assert (result.returncode, "minutely" in result.stdout + result.stderr) == (0, False), (
        result.stderr
    )


@pytest.mark.parametrize("signal", ["terminate", "kill"])
def test_the_units_restart_spares_a_command(daemons, tmp_path, signal):
    """With KillMode=process, systemd signals only the main process. This test needs no root."""
    assert "\nKillMode=process\n" in UNIT
    daemon = daemons(
        env=variables(UNIT, "Environment=") | {"MINUTELY_DATA": str(tmp_path / "daemon-data")}
    ).start()
    run = daemon.fire(
        daemon.add(
            "echo $$ > pid; until [ -e go ]; do echo busy; sleep 0.05; done; echo done; exit 7"
        )
    )
    (pid,) = until(lambda: lines(tmp_path / "pid"))
    own = [process.pid for process in daemon.processes()]
    getattr(daemon.process, signal)()
    assert daemon.process.wait(10) == (0 if signal == "terminate" else -9)
    until(lambda: not any(map(is_alive, own)))
    assert is_alive(pid)
    daemon.start()
    (tmp_path / "go").touch()
    assert (daemon.wait(run)["exit_code"], daemon.output(run)[-10:]) == (7, b"busy\ndone\n")


def test_the_container_files_agree():
    yaml = pytest.importorskip("yaml")
    volume, port = (
        re.search(r"VOLUME (\S+)", DOCKERFILE)[1],
        int(variables(DOCKERFILE, "ENV")["MINUTELY_BIND"][-4:]),
    )
    service = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]["minutely"]
    pod = yaml.safe_load((ROOT / "deploy/kubernetes.yaml").read_text())["spec"]["template"]["spec"]
    (sidecar,), (shop,) = pod["initContainers"], pod["containers"]
    sidecar_env = env_of(sidecar)
    assert (service["volumes"], service["ports"]) == (
        [f"data:{volume}"],
        [f"127.0.0.1:{port}:{port}"],
    )
    assert (
        sidecar["volumeMounts"][0]["mountPath"],
        sidecar["livenessProbe"]["httpGet"]["port"],
    ) == (volume, port)
    assert sidecar["volumeMounts"][1] in shop["volumeMounts"]
    stops = (
        (service["stop_grace_period"], service["environment"]),
        (pod["terminationGracePeriodSeconds"], sidecar_env),
    )
    for stop, env in stops:
        assert env["MINUTELY_TOKEN_FILE"].endswith("/minutely_token")
        assert duration(stop, "stop") >= duration(env["MINUTELY_GRACE"], "grace") + 15


def test_the_images_settings_ask_for_the_token_and_end_commands_at_a_stop(daemons, tmp_path):
    env = variables(DOCKERFILE, "ENV")
    del env["MINUTELY_BIND"]
    (tmp_path / "data").mkdir()
    (tmp_path / "data").chmod(0o2777)  # As Kubernetes may mount it.
    daemon = daemons("--grace", 0, env=env | {"MINUTELY_DATA": f"{tmp_path}{env['MINUTELY_DATA']}"})
    assert daemon.start().request("GET", "/jobs").status == 401
    assert daemon.cli("ls", "--json").stdout == "[]\n"
    daemon.cli("add", "@manual", "echo $$ > pid; exec sleep 300")
    daemon.cli("run", 1)
    (pid,) = until(lambda: lines(tmp_path / "pid"))
    assert (daemon.stop(), is_alive(pid)) == (0, False)


def test_the_app_gets_its_own_token_and_the_key_but_not_the_main_token():
    yaml = pytest.importorskip("yaml")
    compose = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    pod = yaml.safe_load((ROOT / "deploy/kubernetes.yaml").read_text())["spec"]["template"]["spec"]
    (sidecar,), (shop,) = pod["initContainers"], pod["containers"]
    assert compose["shop"]["secrets"] == ["app_token", "signing_key"]
    (mount,) = shop["volumeMounts"]
    assert not env_of(sidecar)["MINUTELY_TOKEN_FILE"].startswith(mount["mountPath"])
    pairs = (
        (compose["shop"]["environment"], compose["minutely"]["environment"]),
        (env_of(shop), env_of(sidecar)),
    )
    for app, daemon in pairs:
        secrets = app.get("SECRETS", "/run/secrets")
        assert daemon["MINUTELY_APP_URL"] == app["SHOP_URL"] + "/tasks"
        assert daemon["MINUTELY_APP_TOKEN_FILE"] == f"{secrets}/app_token"
        assert daemon["MINUTELY_SIGNING_KEY_FILE"] == f"{secrets}/signing_key"


def env_of(container):
    return {each["name"]: each["value"] for each in container["env"]}


def need_the_shops_packages():
    pytest.importorskip("standardwebhooks")
    pytest.importorskip("holidays")


def test_the_shops_own_tests_pass(tmp_path):
    need_the_shops_packages()
    for name in ("shop.py", "test_shop.py"):  # They must stand alone, as in an app's repository.
        shutil.copy(ROOT / "deploy" / name, tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "work"]
    result = subprocess.run(
        command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


def test_the_sidecar_guide_prints_what_it_shows(tmp_path):
    """Its first block starts both programs, and each `console` block is a transcript."""
    need_the_shops_packages()
    guide = (ROOT / "docs/guides/sidecar.md").read_text()
    for port in ("9092", "8000"):
        guide = guide.replace(f"127.0.0.1:{port}", f"127.0.0.1:{free_port()}")
    guide = guide.replace("/tmp/shop", str(tmp_path)).replace("deploy/", f"{ROOT}/deploy/")
    (start,) = re.findall(r"^```bash\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    transcript = "".join(re.findall(r"^```console\n(.*?)^```", guide, re.DOTALL | re.MULTILINE))
    command = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)
    script = 'curl() { command curl -s "$@"; }\n' + start + "".join(command.findall(transcript))
    env = clean_environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (tmp_path / "printed").open("w") as printed:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=tmp_path, env=env, stdout=printed, start_new_session=True
        )
    try:
        assert shell.wait(120) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, SIGKILL)
    assert (tmp_path / "printed").read_text() == command.sub("", transcript)


@contextmanager
def example_app(daemon, wrapper):
    """Start shop.py beside the daemon, and give its process once it listens."""
    (daemon.folder / "app_token").write_text("the-apps-token")
    (daemon.folder / "signing_key").write_text("whsec_" + "A" * 32)
    url = f"http://127.0.0.1:{free_port()}"
    env = {"SECRETS": str(daemon.folder), "MINUTELY_URL": daemon.url, "SHOP_URL": url}
    command = [*wrapper, sys.executable, ROOT / "deploy/shop.py"]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as shop:
        try:
            assert any("Running on" in line for line in shop.stderr)
            yield shop
        finally:
            shop.kill()


def stop_container(outer):
    """Send TERM to the PID 1 of a namespace, as a container engine does. Return its exit status."""
    (first,) = psutil.Process(outer.pid).children()
    first.terminate()
    return outer.wait(20)


@pytest.mark.skipif(not HAS_NAMESPACES, reason="it needs root for PID namespaces")
def test_both_containers_of_the_pod_stop_cleanly_as_pid_1(daemons, tmp_path):
    container = [tool("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    pytest.importorskip("standardwebhooks")
    env = {"MINUTELY_AT_STOP": "end", "MINUTELY_GRACE": "25s"}
    daemon = daemons(env=env, program=[*container, *APP]).start()
    with example_app(daemon, container) as shop:
        run = daemon.fire(daemon.add("touch began; until [ -e go ]; do sleep 0.05; done"))
        until((tmp_path / "began").exists)
        assert stop_container(shop) == 0
    with ThreadPoolExecutor() as pool:
        status = pool.submit(stop_container, daemon.process)
        until(lambda: "stopping" in daemon.log)
        (tmp_path / "go").touch()  # The command ends within the grace.
        assert status.result() == 0
    assert daemon.start().wait(run)["state"] == "succeeded"
