"""Drawing workflows, and reading large ones."""

from page.browsing import (
    add_step,
    centre,
    expect,
    field,
    fill_job,
    follow,
    press,
    rows,
    save,
    step,
    visit,
    writes_of,
)
from page.drawing import save_changes, swipe


def shape(daemon):
    return {job["name"]: (job["cron"], job["after"], job["on"]) for job in daemon.get("/jobs")}


def test_saving_sends_only_the_edits_and_shows_a_conflict(daemon, page):
    daemon.add(name="parent")
    child = daemon.add("printenv WORD", name="child", after=["parent"])
    writes = writes_of(page)
    visit(page, daemon, "workflows/1")
    step(page, "parent").click()
    field(page, "Name").fill("renamed")
    press(page, "Done")
    daemon.ok("PATCH", "/jobs/child", {"paused": True, "env": {"WORD": "theirs"}})
    theirs = daemon.ok("PATCH", "/jobs/parent", {"project": "theirs"})
    press(page, "Save")
    expect(page.locator("main").get_by_role("alert")).to_contain_text(
        "Someone else has changed parent (project)"
    )
    save(page)
    assert writes[-1] == [{"id": 1, "name": "renamed", "revision": theirs["revision"]}]
    assert daemon.get("/jobs/renamed")["project"] == "theirs"
    now = daemon.get(f"/jobs/{child['id']}")
    assert (now["paused"], now["env"], now["after"]) == (True, {"WORD": "***"}, ["renamed"])


def test_a_failure_handler_stays_one_when_its_edge_changes(daemon, page):
    daemon.add(name="load")
    daemon.add(name="report", after=["load"], on="failure")
    visit(page, daemon, "workflows/1")
    press(page, "The edge from load to report")
    press(page, "Insert a job")
    fill_job(page, "check")
    press(page, "Done")
    press(page, "The edge from check to report")
    press(page, "Remove the edge")
    press(page, "Save")
    press(page, "Save the changes")
    expect(page.locator("main").get_by_role("alert")).to_contain_text(
        "report runs on failure, so it must follow"
    )
    step(page, "check").drag_to(step(page, "report"))
    save_changes(page)
    assert shape(daemon)["report"] == (None, ["check"], "failure")
    assert daemon.states(daemon.fire("load")) == {
        "load": "succeeded",
        "check": "succeeded",
        "report": "skipped",
    }


def test_a_new_first_step_takes_the_schedule_and_hands_it_back(daemon, page):
    daemon.add(name="old", cron="30 2 1 1 *", timezone="Asia/Tokyo")
    next_time = daemon.get("/jobs/old")["next"]
    visit(page, daemon, "workflows/1")
    add_step(page, "new")
    step(page, "new").drag_to(step(page, "old"))
    save_changes(page)
    assert shape(daemon) == {
        "new": ("30 2 1 1 *", [], "success"),
        "old": (None, ["new"], "success"),
    }
    assert daemon.get("/jobs/new")["next"] == next_time
    step(page, "new").click()
    press(page, "Delete this job")
    press(page, "Save")
    press(page, "Delete and save")
    page.wait_for_url("**/workflows/1")
    assert shape(daemon) == {"old": ("30 2 1 1 *", [], "success")}
    assert daemon.get("/jobs/old")["next"] == next_time


def test_crossed_edges_are_told_apart_and_a_deleted_handler_passes_on_its_rule(daemon, page):
    daemon.add(name="top")
    for name, after in (("a", ["top"]), ("b", ["top"]), ("c", ["a", "b"]), ("d", ["a", "b"])):
        daemon.add(name=name, after=after)
    daemon.add(name="report", after=["d"], on="failure")
    daemon.add(name="wake-someone", after=["report"])
    visit(page, daemon, "workflows/1")
    page.get_by_label("The edge from a to d").scroll_into_view_if_needed()
    page.mouse.click(**centre(page.get_by_label("The edge from a to d")))
    press(page, "Remove the edge")
    step(page, "report").click()
    press(page, "Delete this job")
    page.get_by_role("link", name="Jobs").click()
    press(page, "Go back")
    press(page, "Save")
    press(page, "Delete and save")
    expect(page.locator("#toast")).to_have_text("Saved")
    jobs = shape(daemon)
    assert (jobs["c"][1], jobs["d"][1], jobs["wake-someone"]) == (
        ["a", "b"],
        ["b"],
        (None, ["d"], "failure"),
    )
    assert "report" not in jobs


def test_a_job_follows_two_flows_and_says_which_it_waits_for(daemon, page):
    daemon.add(name="eu", cron="0 2 1 1 *")
    daemon.add(name="us")
    visit(page, daemon, "workflows/1")
    press(page, "Add existing")
    page.keyboard.type("us\n")
    expect(step(page, "us")).to_be_visible()
    add_step(page, "load")
    for parent in ("eu", "us"):
        step(page, parent).drag_to(step(page, "load"))
    expect(page.locator(".notice")).to_contain_text("us has no schedule")
    save(page)
    assert shape(daemon)["load"] == (None, ["eu", "us"], "success")
    press(page, "Run")
    field(page, "First job").select_option("eu")
    press(page, "Run")
    expect(page.get_by_role("heading", level=1)).to_have_text("Flow 1 of eu")
    daemon.wait({"id": 1})
    # A run by hand counts for no period, so one of eu's own firings has to bring the join about.
    daemon.ok("POST", "/jobs/eu/backfill", {"from": "2025-01-01", "to": "2025-01-01"})
    daemon.until(lambda: len(daemon.get("/runs?job=eu&state=succeeded")) == 2)
    (waiting,) = daemon.until(lambda: daemon.get("/runs?job=load&state=waiting"))
    visit(page, daemon, f"runs/{waiting['id']}")
    expect(page.locator(".why")).to_contain_text("us")
    follow(page, "us")
    press(page, "Run us")
    assert daemon.wait(waiting)["state"] == "succeeded"
    visit(page, daemon, f"flows/{waiting['flow']}")
    expect(step(page, "load")).to_contain_text("succeeded")


def test_two_hundred_long_names_can_be_read_and_the_failed_step_found(daemon, page):
    names = [
        f"load-the-warehouse-table-of-the-european-customers-part-{number}" for number in range(200)
    ]
    jobs = [
        {"name": name, "exec": "true", "after": [names[(n - 1) // 3]]}
        for n, name in enumerate(names)
    ]
    jobs[0] = {"name": names[0], "exec": "true", "cron": "@manual"}
    jobs[180]["exec"] = "false"
    daemon.ok("POST", "/jobs", jobs)
    daemon.steps(run := daemon.fire(1))
    visit(page, daemon, "flows")
    field(page, "State").select_option("failed")
    expect(rows(page)).to_have_count(1)
    follow(page, f"Flow {run['flow']}")
    expect(step(page, names[180])).to_be_in_viewport(ratio=1)
    assert page.locator(".box").evaluate_all(
        "boxes => boxes.every(box => box.scrollWidth <= box.clientWidth"
        " && box.scrollHeight <= box.clientHeight)"
    )
    press(page, "Fit")
    for name in (names[0], names[199], names[121]):
        expect(step(page, name)).to_be_in_viewport()
    assert step(page, names[180]).bounding_box()["width"] < 100
    press(page, "Go to the failed job")
    expect(step(page, names[180])).to_be_focused()
    assert step(page, names[180]).bounding_box()["width"] > 200
    field(page, "Go to a job").select_option(names[77])
    step(page, names[77]).click()
    expect(page.get_by_role("log")).to_be_visible()
    page.go_back()
    expect(step(page, names[77])).to_be_in_viewport(ratio=1)


def test_a_finger_drags_from_a_dot_or_taps_two(daemon, phone):
    daemon.add(name="top")
    for name in "abc":
        daemon.add(name=name, after=["top"])
    visit(phone, daemon, "workflows/1")
    field(phone, "Go to a job").select_option("b")
    step(phone, "b").scroll_into_view_if_needed()
    caption = step(phone, "a").locator(".hint")
    assert caption.evaluate("text => parseFloat(getComputedStyle(text).fontSize)") >= 12
    assert step(phone, "a").bounding_box()["height"] >= 44
    swipe(phone, centre(phone.get_by_label("Join a to")), centre(step(phone, "b")))
    phone.get_by_label("Join b to").tap()
    step(phone, "c").tap()
    save_changes(phone)
    assert [job["after"] for job in daemon.get("/jobs")] == [
        [],
        ["top"],
        ["top", "a"],
        ["top", "b"],
    ]


def test_a_lost_answer_is_not_called_a_failure_and_saving_again_is_harmless(daemon, page):
    daemon.add(name="a")
    visit(page, daemon, "workflows/1")
    step(page, "a").click()
    field(page, "Project").fill("new")
    press(page, "Done")
    page.route("**/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Save")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("may have been done")
    stored = daemon.get("/jobs/a")
    save(page)
    assert stored["project"] == "new" and daemon.get("/jobs") == [stored]


def test_a_step_that_is_inserted_into_a_branch_keeps_the_branches_apart(daemon, page):
    daemon.add("echo '${setValue(rows=2)}'", name="extract")
    daemon.add(name="load", after=["extract"], when="rows > 0")
    daemon.add(name="quiet", after=["extract"], when="else")
    visit(page, daemon, "workflows/1")
    press(page, "The edge from extract to load")
    press(page, "Insert a job")
    fill_job(page, "check")
    press(page, "Done")
    save_changes(page)
    states = daemon.states(daemon.fire("extract"))
    assert [states[name] for name in ("check", "load", "quiet")] == [
        "succeeded",
        "succeeded",
        "skipped",
    ]
    press(page, "The edge from extract to check")
    press(page, "Remove the edge")
    expect(step(page, "check")).to_be_focused()
    expect(page.locator("p.notice")).to_contain_text("quiet has no condition beside it")


def test_a_pause_moves_with_the_schedule(daemon, page):
    daemon.add(name="old", cron="@yearly", paused=True)
    visit(page, daemon, "workflows/1")
    add_step(page, "new")
    step(page, "new").drag_to(step(page, "old"))
    save_changes(page)
    assert {job["name"]: job["paused"] for job in daemon.get("/jobs")} == {
        "old": False,
        "new": True,
    }


def test_deleting_a_step_that_someone_else_has_changed_or_deleted(daemon, page):
    daemon.add(name="top")
    for name in ("changed", "gone"):
        daemon.add(name=name, after=["top"])
    visit(page, daemon, "workflows/1")
    for name in ("changed", "gone"):
        step(page, name).click()
        press(page, "Delete this job")
    daemon.ok("PATCH", "/jobs/changed", {"exec": "date"})
    daemon.ok("DELETE", "/jobs/gone")
    press(page, "Save")
    press(page, "Delete and save")
    expect(page.locator("main").get_by_role("alert")).to_contain_text(
        "Someone else has changed changed (exec)"
    )
    assert list(shape(daemon)) == ["top", "changed"]
    press(page, "Save")
    press(page, "Delete and save")
    expect(page.locator("#toast")).to_have_text("Saved")
    assert list(shape(daemon)) == ["top"]


def test_a_flow_that_a_paused_step_held_back_can_be_retried(daemon, page):
    daemon.add(name="dump")
    daemon.add(name="upload", after=["dump"], paused=True)
    daemon.steps(run := daemon.fire("dump"))
    daemon.ok("PATCH", "/jobs/upload", {"paused": False})
    visit(page, daemon, f"flows/{run['flow']}")
    press(page, "Retry failed")
    expect(step(page, "upload")).to_contain_text("succeeded")


def test_the_daemon_decides_whether_a_flow_can_be_retried(daemon, page):
    daemon.add(name="dump")
    daemon.add(name="upload", after=["dump"])
    daemon.steps(run := daemon.fire("dump"))
    visit(page, daemon, f"flows/{run['flow']}")
    retry = page.get_by_role("button", name="Retry failed")
    expect(retry).to_be_disabled()
    flow = daemon.get(f"/flows/{run['flow']}") | {"can_retry": True}
    page.route(f"{daemon.url}/flows/{run['flow']}", lambda route: route.fulfill(json=flow))
    expect(retry).to_be_enabled()


def test_a_join_opens_with_its_own_flows(daemon, page):
    for name in ("eu", "us"):
        daemon.add(name=name)
    daemon.add("false", name="merge", after=["eu", "us"])
    daemon.add(name="mail", after=["merge"])
    for name in ("eu", "us"):
        daemon.wait(daemon.fire(name))
    visit(page, daemon, "workflows")
    follow(page, "merge")
    expect(page.get_by_role("heading", level=1)).to_have_text("Workflow of merge")
    follow(page, "Flows of merge")
    expect(rows(page).locator("[data-label=State]")).to_have_text(["failed"])
