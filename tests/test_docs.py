"""The manual's examples, run as written but for the port and /tmp."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from harness import ROOT, at, lines, until

from minutely import schedule, settings
from minutely.errors import Refusal
from minutely.job import Spec
from minutely.times import duration

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(daemon, script):
    script = script.replace("localhost:9092", f"localhost:{daemon.port}").replace("/tmp/", f"{daemon.folder}/")
    env = daemon.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    strict = 'curl() { command curl -sS --fail-with-body "$@"; }\n'
    result = subprocess.run(
        ["bash", "-ec", strict + script], cwd=daemon.folder, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(daemon, page):
    for script in examples(page):
        printed = run(daemon, script)
        assert printed
        assert all(text in printed for text in re.findall(r"# prints: (.*)", script))


def test_the_readmes_file_appears_on_the_minute(daemon):
    create, _, delete = examples(ROOT / "README.md")[0].splitlines()
    run(daemon, create)
    until((daemon.folder / "hello.txt").exists, 90)
    (fired,) = daemon.runs()
    assert at(fired["due"]) % 60 == 0
    assert at(fired["started"]) >= at(fired["due"])
    run(daemon, delete)
    assert daemon.get("/jobs") == []


def test_the_workflow_does_what_its_page_says(daemon):
    run(daemon, examples(ROOT / "docs/workflows.md")[0])
    assert lines(daemon.folder / "warehouse.csv") == ["book,12", "lamp,30"]
    (daemon.folder / "orders.csv").write_text("")
    ran = {name for name, state in daemon.states(daemon.fire("extract")).items() if state == "succeeded"}
    assert ran == {"extract", "quiet-night", "tidy"}
    (daemon.folder / "orders.csv").unlink()
    assert daemon.states(daemon.fire("extract"))["report-failure"] == "succeeded"


def test_the_schedules_in_the_tables_are_taken_or_refused_as_they_say():
    taken, refused = (ROOT / "docs/schedules.md").read_text().split("## Clocks")[0].split("| Code |")
    now = at("2030-01-01T00:00Z")
    for cell in re.findall(r"^\| (`.*?) \|", taken, re.MULTILINE):
        assert all(schedule.validate(text, "UTC", now) for text in re.findall("`(.*?)`", cell))
    for code, text in re.findall(r"^\| `(\w+)` \| `(.*?)`", refused, re.MULTILINE):
        with pytest.raises(Refusal) as refusal:
            schedule.validate(text, "UTC", now)
        assert refusal.value.code == code


def test_every_field_and_flag_is_in_the_manual_and_every_link_leads_somewhere():
    manual = "".join(page.read_text() for page in PAGES)
    names = [*Spec.__struct_fields__, *(option.opts[0] for option in settings.parser.params)]
    assert [name for name in names if f"| `{name}`" not in manual and f", `{name}`" not in manual] == []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (page, anchor)


def test_the_container_files_agree_and_the_images_settings_work(daemons, tmp_path):
    dockerfile = (ROOT / "Dockerfile").read_text()
    env = dict(re.findall(r"(MINUTELY_\w+)=(\S+)", dockerfile))
    volume, port = re.search(r"VOLUME (\S+)", dockerfile)[1], int(env.pop("MINUTELY_BIND").split(":")[1])
    service = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]["minutely"]
    pod = yaml.safe_load((ROOT / "deploy/kubernetes.yaml").read_text())["spec"]["template"]["spec"]
    sidecar = pod["containers"][1]
    sidecar_env = {each["name"]: each.get("value") for each in sidecar["env"]}
    assert (service["volumes"], service["ports"]) == ([f"data:{volume}"], [f"127.0.0.1:{port}:{port}"])
    assert (sidecar["volumeMounts"][0]["mountPath"], sidecar["livenessProbe"]["httpGet"]["port"]) == (volume, port)
    stops = (service["stop_grace_period"], service["environment"]), (pod["terminationGracePeriodSeconds"], sidecar_env)
    for stop, variables in stops:
        assert "MINUTELY_TOKEN" in variables
        assert duration(stop, "stop") >= duration(variables["MINUTELY_GRACE"], "grace") + 15
    mounted = Path(f"{tmp_path}{volume}")
    mounted.mkdir()
    mounted.chmod(0o2777)  # As Kubernetes may mount it.
    daemon = daemons(env=env | {"MINUTELY_DATA": f"{tmp_path}{env['MINUTELY_DATA']}"})
    assert daemon.start().request("GET", "/jobs").status == 401
    assert daemon.cli("ls", "--json").stdout == "[]\n"
