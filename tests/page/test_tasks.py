"""Whole tasks in a real Chromium."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from page.browsing import (
    add_step,
    button,
    expect,
    field,
    fill_job,
    follow,
    press,
    rows,
    save,
    step,
    visit,
)


def test_a_job_is_refused_every_second_then_created_run_paused_and_deleted(daemon, page):
    page.goto(daemon.url)
    press(page, "Add the first job")
    fill_job(page, "greet", "echo one; until [ -e go ]; do sleep 0.1; done; echo two; sleep 300")
    page.get_by_label("Cron expression").fill("* * * * * *")
    expect(page.locator("#preview")).to_contain_text("more than once a minute")
    press(page, "Save")
    expect(page.get_by_label("Cron expression")).to_be_focused()
    assert daemon.get("/jobs") == []
    page.get_by_label("Repeat").select_option("Every week")
    field(page, "Mon").check()
    page.get_by_label("At", exact=True).fill("06:30")
    expect(page.locator("#preview")).to_contain_text("At 06:30 on Monday")
    expect(page.locator("#preview li")).to_have_count(5)
    press(page, "Save")
    expect(page.locator("tbody")).to_contain_text("At 06:30 on Monday")
    press(page, "Run greet")
    expect(page.get_by_role("log")).to_have_text("one")
    (daemon.folder / "go").touch()
    expect(page.get_by_role("log")).to_have_text("one\ntwo")
    press(page, "Cancel run")
    press(page, "Cancel the run")
    expect(page.locator(".heading .badge")).to_have_text("cancelled")
    follow(page, "Jobs")
    press(page, "Pause greet")
    expect(page.locator("tbody")).to_contain_text("paused")
    press(page, "Delete greet")
    press(page, "Delete")
    expect(page.get_by_text("No jobs yet")).to_be_visible()


def test_a_workflow_is_drawn_run_mended_and_retried(daemon, page):
    page.goto(f"{daemon.url}/#/workflows/new")
    steps = {
        "extract": "echo x >> ran; echo '${setValue(rows=3)}'",
        "transform": "echo no such table; exit 3",
        "load": "true",
    }
    for name, command in steps.items():
        add_step(page, name, command)
    for parent, child in (("extract", "transform"), ("extract", "load"), ("transform", "load")):
        step(page, parent).drag_to(step(page, child))
    press(page, "The edge from extract to load")
    press(page, "Remove the edge")
    step(page, "load").click()
    expect(page.get_by_role("dialog")).to_contain_text("${setValue(rows=3)}")
    page.get_by_label("Condition").fill("rows >")
    expect(page.get_by_role("dialog")).to_contain_text("cannot read when")
    press(page, "Done")
    press(page, "Save")
    expect(page.locator("main").get_by_role("alert")).to_contain_text(
        "Nothing was saved. load: cannot read when"
    )
    assert daemon.get("/jobs") == []
    step(page, "load").click()
    page.get_by_label("Condition").fill("rows > 0")
    expect(page.get_by_role("dialog")).to_contain_text("The condition can be read")
    press(page, "Done")
    press(page, "Save")
    page.wait_for_url("**/workflows/1")
    assert [job["after"] for job in daemon.get("/jobs")] == [[], ["extract"], ["transform"]]
    press(page, "Run")
    expect(step(page, "load")).to_contain_text("skipped")
    step(page, "transform").click()
    expect(page.get_by_role("log")).to_have_text("no such table")
    expect(page.locator("main")).to_contain_text("rows3")
    press(page, "Edit job")
    page.get_by_role("textbox", name="Command").fill("echo mended")
    save(page)
    follow(page, "Show flow")
    press(page, "Retry failed")
    expect(page.locator(".box.succeeded")).to_have_count(3)
    expect(page.locator(".track .bar.succeeded")).to_have_count(3)
    expect(page.locator(".track .bar.failed")).to_have_count(1)
    assert (daemon.folder / "ran").read_text() == "x\n"


def test_jobs_are_joined_from_the_keyboard_and_a_flow_is_steered(daemon, page):
    daemon.add("sleep 300", name="first")
    daemon.add(name="second")
    page.goto(f"{daemon.url}/#/workflows/1")
    page.get_by_role("button", name="Add existing").press("Enter")
    page.keyboard.type("second\n")
    expect(step(page, "second")).to_be_visible()
    page.get_by_role("button", name="Join first to").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Save").press("Enter")
    button(page, "Save the changes").press("Enter")
    expect(button(page, "Run")).to_be_enabled()
    expect(button(page, "Save")).to_be_focused()
    page.keyboard.press("Enter")
    assert daemon.runs() == []
    button(page, "Run").focus()
    page.keyboard.press("Enter")
    for names, state in (
        (["Pause"], "paused"),
        (["Resume"], "running"),
        (["Cancel flow", "Cancel the flow"], "cancelled"),
    ):
        for name in names:
            expect(button(page, name)).to_be_enabled()
            button(page, name).press("Enter")
        expect(page.locator(".heading .badge")).to_have_text(state)
    assert daemon.get("/jobs/second")["after"] == ["first"]


def test_a_new_step_never_replaces_a_job_of_the_same_name(daemon, page):
    job = daemon.add("precious", name="taken")
    page.goto(f"{daemon.url}/#/workflows/new")
    press(page, "Add job")
    fill_job(page, "taken", "other")
    press(page, "Done")
    press(page, "Save")
    expect(page.locator("main").get_by_role("alert")).to_have_text(
        "Nothing was saved. taken: That name is taken. Choose another."
    )
    assert daemon.get("/jobs") == [job]


def test_editing_keeps_all_that_was_not_touched(daemon, page):
    job = daemon.add(
        ["printenv", "WORD"],
        name="a",
        cron="0 0 9 L * ?",
        env={"WORD": "kept"},
        shards=["x,y"],
        notify=[],
    )
    page.goto(daemon.url)
    press(page, "Edit a")
    field(page.get_by_role("dialog"), "Project").fill("new")
    save(page)
    expect(page.locator(".tag")).to_have_text("new")
    assert daemon.get("/jobs/a") | {"revision": job["revision"]} == job | {"project": "new"}
    assert daemon.output(daemon.wait(daemon.fire(job))) == b"kept\n"


def test_every_view_keeps_text_as_text_and_fits_a_phone(daemon, page):
    markup = "<img src=x onerror=alert(1)>"
    daemon.add(f"echo '{markup}'", name=markup, project=markup, group=markup, note=markup)
    daemon.add("false", after=[markup])
    daemon.steps(daemon.fire(1, note=markup))
    daemon.ok("PUT", "/groups/%3Cimg%20src=x%20onerror=alert(1)%3E", {"limit": 2})
    page.set_viewport_size({"width": 360, "height": 700})
    lists = ["jobs", "runs", "workflows", "flows"]
    for view in [*lists, *(f"{name}/1" for name in lists), "timeline", "stats", "nodes"]:
        visit(page, daemon, view)
        page.reload()
        expect(page.locator("main")).to_contain_text(markup)
        assert page.locator("main img").count() == 0
        assert page.locator("html").evaluate("root => root.scrollWidth") == 360, view
    press(page, "Disable daemon")
    expect(page.locator(".badge")).to_have_text("disabled")
    assert "frame-ancestors 'none'" in daemon.request("GET", "/").headers["Content-Security-Policy"]


def test_search_and_paging(daemon, page):
    daemon.ok(
        "POST",
        "/jobs",
        [{"name": f"job-{n}", "cron": "@daily", "exec": "true"} for n in range(10_000)],
    )
    page.goto(daemon.url)
    follow(page, "Next")
    expect(rows(page).first).to_contain_text("job-50")
    page.get_by_label("Search jobs").fill("job-9999")
    expect(rows(page)).to_have_count(1)


def test_behind_a_proxy_it_asks_for_the_token_and_says_when_the_daemon_is_gone(daemon, page):
    paths = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            headers = dict(self.headers) | {"X-Forwarded-For": "127.0.0.1"}
            try:
                reply = daemon.request("GET", self.path.removeprefix("/tools/cron"), None, headers)
            except (OSError, http.client.HTTPException):
                return self.send_error(502)
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.body)

    daemon.add(name="visible")
    token = (daemon.data / "token").read_text().strip()
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{proxy.server_port}/tools/cron/")
        field(page, "Token").fill("wrong")
        press(page, "Sign in")
        expect(page.get_by_role("dialog")).to_contain_text("The token is wrong")
        field(page, "Token").fill(token)
        press(page, "Sign in")
        expect(page.locator("tbody")).to_contain_text("visible")
        daemon.stop()
        expect(page.locator("#offline")).to_contain_text("cannot be reached")
        daemon.start()
        expect(page.locator("#offline")).to_be_hidden()
        proxy.shutdown()
    assert all(path.startswith("/tools/cron/") and token not in path for path in paths)
