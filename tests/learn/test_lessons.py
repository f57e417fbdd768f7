"""The lessons' own commands are run, and must print what the lessons say that they print."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from harness import ROOT, free_port, is_alive, until

LEARN = ROOT / "learn"
STAGES = sorted(LEARN.glob("stage*.py"))
LESSONS = sorted(LEARN.glob("[1-6]-*.md"))

# What each experiment must end with, whatever its lesson shows. Each failure is followed by the
# same experiment on the next stage.
ENDINGS = {
    "Break it: one slow job delays the rest": "starting 2 s late: echo hello\nhello\n",
    "Mended: a slow job does not delay a quick one": "}\nquick\nslow\n",
    "Break it: a restart loses the jobs": "}\n[]\n",
    "Break it: two workers run a job twice": "}\npaid\npaid\n",
    "Mended: the job survives a restart, and two workers run it once": "}\npaid\n",
    "Break it: a crash runs a job twice": "}\npaid\npaid\n",
    "Mended: a crash does not repeat the job": "}\npaid\nrun 1 of job 1: lost\n",
    "Break it: a full pipe, and a command that hangs": "job 2: running\nrun 3 of job 3: running\n",
    "Mended: every run ends": "'100000'\nrun 3 of job 3: timed_out, exit status -15\n",
    "Break it: a crash loses the result": "}\npaid\nrun 1 of job 1: lost\n",
    "Mended: the result survives a crash": "succeeded, exit status 0, last line 'done'\n",
    "Break it: the power fails": "job 1: lost\nrun 2 of job 2: lost\nAnn\n",
}


class Experiment(NamedTuple):
    heading: str
    commands: str
    output: str


def experiments_in(lesson):
    found = []
    for section in lesson.read_text().split("\n## "):
        heading = section.splitlines()[0]
        for commands, output in re.findall(r"```sh\n(.*?)```\n\n```text\n(.*?)```", section, re.S):
            found.append(Experiment(heading, commands, output))
    return found


def without_times(output):
    output = re.sub(r'"cron":"\d+( \*){5}"', '"cron":SOON', output)
    output = re.sub(r'"due":\d+', '"due":TIME', output)
    return re.sub(r"passed in [\d.]+s.*", "passed", output)


def paste(commands, folder):
    """Run commands as a student would, but on a free port, and return what they printed."""
    port = str(free_port())
    shutil.copytree(LEARN, folder / "learn")
    tools = folder / "learn/tools.sh"
    tools.write_text(tools.read_text().replace("9092", port))
    commands = commands.replace("9092", port).replace("/tmp/", f"{folder}/")
    # curl shows a progress meter when its output is not a terminal.
    (folder / ".curlrc").write_text("silent\nshow-error\nnoproxy = *\n")
    # Nothing else is inherited, since a variable such as PYTHONUNBUFFERED could hide a fault.
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(folder),
        "TMPDIR": str(folder),
    }
    printed = folder / "printed"
    with printed.open("w") as file:
        subprocess.run(
            ["bash", "-c", f"source learn/tools.sh\n{commands}"],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
            timeout=200,
        )
    return printed.read_text().replace(f"{folder}/", "/tmp/").replace(f" {port} ", " 9092 ")


@pytest.fixture
def folder(tmp_path):
    """A folder for experiments. Keepers outlive a daemon, so what still runs there is killed."""
    for program in ("bash", "curl", "patch", "timeout"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    yield tmp_path
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(tmp_path):
                process.kill()


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_the_experiments_print_what_the_lesson_shows(lesson, folder):
    experiments = experiments_in(lesson)
    # The experiments mostly wait for the clock, so they run side by side.
    with ThreadPoolExecutor(len(experiments)) as pool:
        pasted = [
            pool.submit(paste, experiment.commands, folder / str(number))
            for number, experiment in enumerate(experiments)
        ]
    for experiment, future in zip(experiments, pasted, strict=True):
        assert without_times(future.result()) == without_times(experiment.output), experiment


def test_each_stage_shows_its_failure_and_the_next_one_mends_it():
    outputs = {}
    for lesson in LESSONS:
        experiments = experiments_in(lesson)
        assert len(experiments) == lesson.read_text().count("```sh\n")
        assert "Exercise" in [experiment.heading for experiment in experiments]
        outputs.update({experiment.heading: experiment.output for experiment in experiments})
    for heading, ending in ENDINGS.items():
        assert outputs[heading].endswith(ending), heading


def test_stage_2_takes_the_first_three_calls_of_the_projects_readme(folder):
    calls = re.findall(r"^curl .*", (ROOT / "README.md").read_text(), re.M)[:3]
    (folder / "status").write_text('write-out = "%{http_code}\\n"\n')
    calls_with_status = [f"{call} --config status" for call in calls]
    printed = paste("\n".join(["up stage2_daemon", *calls_with_status]), folder)

    created, created_status, listed, listed_status, deleted_status = printed.splitlines()
    assert [created_status, listed_status, deleted_status] == ["201", "200", "204"]
    sent = json.loads(re.search(r"-d '(.*?)'", calls[0])[1])
    assert json.loads(created) == {**sent, "id": 1}
    assert json.loads(listed) == [json.loads(created)]


def test_a_student_can_copy_change_compare_and_start_a_stage_after_fresh(folder):
    section = (LEARN / "README.md").read_text().split("## Doing an exercise")[1]
    copy, compare = re.findall(r"```bash\n(.*?)```", section, re.S)
    change = """echo 'print("my line")' >> "$LEARN/mine.py"\n"""
    start = "fresh\nup mine\ngrep 'my line' daemon.log\n"
    printed = paste("fresh\n" + copy + change + compare + start, folder)

    assert '\n+print("my line")\n' in printed
    assert "\n+def fire(" in printed
    # A plain print, without flush=True, is in the log while the daemon still runs.
    assert printed.endswith("\nmy line\n")


def test_a_timeout_ends_a_child_that_ignores_sigterm(folder):
    command = "(trap '' TERM; exec sleep 600) & echo $! > child; wait"
    run = json.dumps({"id": 1, "exec": command, "timeout": 1})
    subprocess.run([sys.executable, LEARN / "stage6_keeper.py", run], cwd=folder, timeout=60)
    assert json.loads((folder / "run-1.result").read_text())["state"] == "timed_out"
    assert until(lambda: not is_alive((folder / "child").read_text()))


def test_a_run_that_was_saved_but_never_started_starts_after_a_restart(folder):
    printed = paste(
        """
        up stage6_keeper
        crash
        python - <<'SCRIPT'
import sqlite3
with sqlite3.connect("jobs.db") as database:
    database.execute("INSERT INTO runs VALUES (1, 1, 'exit 3', 60, 0, 'running', NULL, NULL)")
SCRIPT
        up stage6_keeper
        wait_for '! runs | grep running'
        runs
        """,
        folder,
    )
    assert printed == "run 1 of job 1: failed, exit status 3\n"


def test_up_waits_for_a_port_that_is_in_use_and_listens_on_loopback_alone(folder):
    printed = paste(
        """
        up stage2_daemon
        other=$daemon_pid
        daemon_pid=
        (wait_for 'grep "in use" printed'; kill -9 -- "-$other") &
        disown
        up stage3_database
        ls jobs.db
        python - "$daemon_pid" <<'SCRIPT'
import psutil, sys
sockets = psutil.Process(int(sys.argv[1])).net_connections()
print([each.laddr.ip for each in sockets if each.status == "LISTEN"])
SCRIPT
        """,
        folder,
    )
    assert printed.startswith("Port 9092 is in use.")
    assert printed.endswith("\njobs.db\n['127.0.0.1']\n")


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.stem)
def test_a_stage_imports_only_the_standard_library_flask_and_apscheduler(stage):
    modules = set()
    for node in ast.walk(ast.parse(stage.read_text())):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    packages = {module.split(".")[0] for module in modules}
    assert packages - sys.stdlib_module_names <= {"apscheduler", "flask"}


def test_the_later_stages_keep_the_rules_that_stage_2_tests():
    def rules(stage):
        names = ("parse_schedule", "refuse_strangers")
        nodes = ast.parse(stage.read_text()).body
        return [ast.dump(node) for node in nodes if getattr(node, "name", None) in names]

    assert len(rules(STAGES[1])) == 2
    for stage in STAGES[2:]:
        assert rules(stage) == rules(STAGES[1]), stage.name


def test_the_lessons_quote_their_programs():
    for lesson, stage in zip(LESSONS, STAGES, strict=True):
        source = stage.read_text()
        for quote in re.findall(r"```python\n(.*?)\n```", lesson.read_text(), re.S):
            forms = [textwrap.indent(quote, " " * depth) for depth in (0, 4, 8, 12)]
            assert any(form in source for form in forms), (lesson.name, quote)
        for name in re.findall(r"`(\w+)\(\)`", lesson.read_text()):
            assert f"def {name}(" in source, (lesson.name, name)


def test_every_link_leads_somewhere():
    for page in LEARN.glob("*.md"):
        for path in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (LEARN / path).exists(), (page.name, path)
