"""The manual's examples are run, and its tables are held against the source."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import psutil
import pytest
from harness import ROOT, at, free_port, keepers, kill_trees, lines, until

from minutely import log, settings
from minutely.errors import Refusal
from minutely.http.runs import RunFilter
from minutely.http.views import JobView, RunView
from minutely.schedule import rules
from minutely.store.rows import Cause
from minutely.store.search import JobFilter

README, TOUR = ROOT / "README.md", ROOT / "docs/tour.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def manual(name):
    return (ROOT / f"docs/{name}.md").read_text()


def examples(page, language="sh"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(daemon, script):
    """It must succeed, and print what its comments say, in their order."""
    own = re.sub(r"localhost:\d+", f"localhost:{daemon.port}", script).replace(
        "/tmp/", f"{daemon.folder}/"
    )
    env = daemon.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    as_in_a_terminal = 'set -m\ncurl() { command curl -sS --fail-with-body "$@"; }\n'
    path = (
        daemon.folder / "printed"
    )  # No pipe, which a daemon that the script starts would hold open.
    with path.open("w") as file:
        command = ["bash", "-ec", as_in_a_terminal + own]
        options = {
            "cwd": daemon.folder,
            "env": env,
            "stdout": file,
            "stderr": file,
            "start_new_session": True,
        }
        shell = subprocess.Popen(command, **options)
    try:
        status = shell.wait(120)
    finally:
        kill_trees(process for process in psutil.process_iter() if session_of(process) == shell.pid)
    printed = path.read_text()
    assert status == 0 and printed, printed
    assert re.search(
        ".*".join(map(re.escape, re.findall(r"# prints: (.*)", script))), printed, re.DOTALL
    ), printed


def session_of(process):
    try:
        return os.getsid(process.pid)
    except OSError:
        return None


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page != TOUR], ids=lambda page: page.name
)
def test_the_examples_run(daemon, page):
    scripts = examples(page)
    if page.parent.name == "guides":  # A reader follows a guide in one terminal.
        scripts = ["".join(scripts)]
    for script in scripts:
        run(daemon, script)


def test_the_readmes_file_appears_on_the_minute(daemon):
    create, delete, _ = examples(README)
    run(daemon, create)
    until((daemon.folder / "hello.txt").exists, 90)
    (fired,) = daemon.runs()
    assert at(fired["due"]) % 60 == 0
    assert at(fired["started"]) >= at(fired["due"])
    shown = examples(README, "console")[0].splitlines()
    listed = daemon.cli("runs", 1).stdout.splitlines()
    assert listed[0].startswith(shown[2].removesuffix("...").rstrip())
    run(daemon, delete)
    assert daemon.get("/jobs") == []


def test_the_tour_works_in_one_terminal(daemons, tmp_path):
    try:
        run(daemons(), "".join(examples(TOUR)))  # It starts and crashes a daemon of its own.
        assert until(lambda: not keepers(tmp_path / "tour"))
    finally:
        kill_trees(keepers(tmp_path / "tour"))
    assert lines(tmp_path / "tour.txt") == ["fired"]
    assert "2030-10-27T02:30:00+02:00\n2030-10-28T02:30" in (tmp_path / "printed").read_text()


def test_the_tours_feature_can_be_plugged_in(lite, capfd):
    exec(examples(TOUR, "python")[0], feature := {})
    feature["plug"](lite.service)
    lite.execute("false", name="bad")
    lite.execute("true", name="good")
    log.flush()
    assert re.findall(r"well done, (\w+)", capfd.readouterr().out) == ["good"]


def test_the_cluster_guide_fails_over(daemons, postgres, tmp_path):
    daemon = daemons(env={"MINUTELY_DATABASE": postgres.new_database()})
    script = "".join(examples(ROOT / "docs/guides/cluster.md", "bash"))
    try:
        run(daemon, script.replace("localhost:9094", f"127.0.0.1:{free_port()}"))
    finally:
        kill_trees(keepers(tmp_path / "one") + keepers(tmp_path / "two"))


def test_the_tour_names_the_functions_and_files_that_there_are():
    tour = TOUR.read_text()
    root_files = "".join(path.read_text() for path in ROOT.glob("*.py"))
    functions = re.findall(r"`(\w+)\(\)`", tour)
    assert [name for name in functions if f"def {name}(" not in root_files] == []
    places = tour.split("## Where a change belongs")[1].split("## Working on it")[0]
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", places)
    assert [path for path in paths if not list(ROOT.glob(f"minutely/**/{path}"))] == []


def test_the_workflow_does_what_its_page_says(daemon):
    run(daemon, examples(ROOT / "docs/workflows.md")[0])
    orders, warehouse = daemon.folder / "orders.csv", daemon.folder / "warehouse.csv"
    assert lines(warehouse) == ["book,12", "lamp,30"]

    orders.write_text("desk,90\n")
    warehouse.unlink()
    warehouse.mkdir()
    daemon.ok("PATCH", "/jobs/load", {"retry_delay": 0})
    bad_night = daemon.fire("extract")
    assert daemon.states(bad_night)["load"] == "failed"
    assert lines(daemon.folder / "failed-nights") == [bad_night["due"]]

    orders.write_text("")
    ran = {
        name
        for name, state in daemon.states(daemon.fire("extract")).items()
        if state == "succeeded"
    }
    assert ran == {"extract", "quiet-night", "tidy"}

    warehouse.rmdir()
    daemon.ok("POST", f"/flows/{bad_night['flow']}/retry")
    steps = daemon.steps(bad_night)
    assert (steps["load"]["state"], steps["tidy"]["attempt"], lines(warehouse)) == (
        "succeeded",
        2,
        ["desk,90"],
    )
    assert not (daemon.folder / "staged.csv").exists()


def test_a_condition_has_room_for_as_many_comparisons_as_the_page_says(lite):
    count, comparison = re.search(
        r"room for (\d+) comparisons such as `(.*?)`", manual("workflows")
    ).groups()
    for more, status in (0, 201), (1, 400):
        when = " or ".join([comparison] * (int(count) + more))
        assert (
            lite.request("POST", "/jobs", {"cron": "@manual", "exec": "true", "when": when}).status
            == status
        )


def test_the_schedules_in_the_tables_are_taken_or_refused_as_they_say():
    taken, refused = manual("schedules").split("## Clocks")[0].split("| Code |")
    now = at("2030-01-01T00:00Z")
    for cell in re.findall(r"^\| (`.*?) \|", taken, re.MULTILINE):
        assert all(rules.validate(text, "UTC", now) for text in re.findall("`(.*?)`", cell))
    for code, text in re.findall(r"^\| `(\w+)` \| `(.*?)`", refused, re.MULTILINE):
        with pytest.raises(Refusal) as refusal:
            rules.validate(text, "UTC", now)
        assert refusal.value.code == code


def test_every_field_cause_flag_and_route_is_in_the_manual(lite):
    names = [
        name
        for shape in (JobView, RunView, JobFilter, RunFilter)
        for name in shape.__struct_encode_fields__
    ]
    assert [
        name
        for name in (*names, *get_args(Cause))
        if not re.search(f'[`"]{name}[`"=]', manual("api"))
    ] == []
    assert [
        flag
        for option in settings.parser.params
        if f"`{(flag := option.opts[0])}`" not in manual("running")
    ] == []
    paths = [re.sub(r"\{\w+\}", r"\\w+", path) for path in lite.get("/openapi.json")["paths"]]
    everything = "".join(page.read_text() for page in PAGES)
    assert [path for path in paths if not re.search(f"[ `]{path}[`?]", everything)] == []


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
