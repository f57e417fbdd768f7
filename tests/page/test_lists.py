"""The first screen, and the rules that hold on every screen."""

from page.browsing import button, centre, expect, field, follow, press, rows, visit


def tile(page, title):
    return page.locator(".tile", has_text=title)


def test_trouble_is_found_among_300_jobs_and_acted_on(daemon, page):
    jobs = [
        {"name": f"job-{n}", "cron": "@yearly", "exec": "true", "project": "ab"[n % 2]}
        for n in range(300)
    ]
    daemon.ok("POST", "/jobs", jobs)
    for name, project in (("broken", "a"), ("also-broken", "b")):
        daemon.execute("false", name=name, project=project)
    hung = daemon.add("sleep 300", name="hung")
    daemon.wait(daemon.ok("POST", "/jobs/hung/run"), "running")
    assert daemon.wait(daemon.ok("POST", f"/jobs/{hung['id']}/run"))["state"] == "skipped"
    visit(page, daemon)
    expect(tile(page, "Running")).to_have_text("Running1")
    tile(page, "Running").click()
    expect(rows(page).locator(".badge")).to_have_text(["running"])
    expect(tile(page, "Failing")).to_have_text("Failing2")
    tile(page, "Failing").click()
    field(page, "Order").select_option("By name")
    expect(rows(page).locator("strong")).to_have_text(["also-broken", "broken"])
    field(page, "Select all").check()
    press(page, "Pause selected")
    expect(tile(page, "Paused")).to_have_text("Paused2")
    expect(field(page, "Select broken")).to_be_checked()
    field(page, "Project").select_option("b")
    expect(rows(page)).to_have_count(1)
    press(page, "Delete selected")
    expect(page.get_by_role("dialog")).to_contain_text("Delete also-broken?")
    press(page, "Delete")
    expect(tile(page, "Failing")).to_have_text("Failing1 unfiltered")
    assert [job["name"] for job in daemon.get("/jobs?paused=true")] == ["broken"]


def test_a_skipped_firing_does_not_hide_a_failure(daemon, page):
    daemon.execute("false", name="broken")
    daemon.ok("PATCH", "/jobs/broken", {"when": "false"})
    assert daemon.wait(daemon.fire("broken"))["state"] == "skipped"
    visit(page, daemon)
    expect(rows(page).locator(".badge")).to_have_text(["failing", "skipped"])


def test_a_file_that_does_not_load_is_on_the_first_screen(daemons, page, tmp_path):
    (crontab := tmp_path / "crontab").write_text("@yearly true\n")
    visit(page, daemons("--crontab", crontab).start())
    expect(rows(page)).to_have_count(1)
    crontab.write_text("@yearly true\n61 * * * * true\n")
    expect(page.locator(".notice.failed")).to_contain_text("did not load")
    expect(page.locator(".notice.failed")).to_contain_text("line 2")


def test_a_second_click_does_nothing(daemon, page):
    daemon.add("sleep 300", name="first", overlap="allow")
    daemon.add(name="second", after=["first"])

    def click_twice(name, until):
        """The second click comes when the first has taken effect, on whatever is there by then."""
        expect(button(page, name)).to_be_enabled()
        page.mouse.click(**(point := centre(button(page, name))))
        expect(page.locator(until).first).to_be_visible()
        page.mouse.click(**point)
        page.mouse.move(0, 0)

    visit(page, daemon)
    click_twice("Pause first", until=".badge.paused")
    visit(page, daemon, "workflows/1")
    click_twice("Run", until=".box.running")
    click_twice("Pause", until=".heading .badge.paused")
    press(page, "Resume")
    visit(page, daemon, "runs/1")
    button(page, "Cancel run").dblclick()
    expect(button(page, "Go back")).to_be_visible()
    assert daemon.get("/runs/1")["state"] == "running"
    click_twice("Cancel the run", until=".heading .badge.cancelled")
    button(page, "Cancel run").press("Enter")
    expect(page.locator("dialog")).to_have_count(0)
    assert [(run["state"], run["attempt"]) for run in daemon.runs({"id": 1})] == [("cancelled", 1)]
    assert daemon.get("/jobs/first")["paused"]


def test_rows_hold_still_under_the_pointer(daemon, page):
    daemon.add(name="older")
    visit(page, daemon, "jobs?sort=-id")
    button(page, "Delete older").hover()
    daemon.add(name="newer")
    expect(tile(page, "All")).to_have_text("All2")
    expect(page.locator("button:hover")).to_have_accessible_name("Delete older")
    page.mouse.move(0, 0)
    expect(rows(page).locator("strong")).to_have_text(["newer", "older"])


def test_search_page_and_scroll_are_kept(daemon, page):
    jobs = [
        {"name": f"{kind}-{n}", "cron": "@yearly", "exec": "true"}
        for n in range(120)
        for kind in ("hay", "pin")
    ]
    daemon.ok("POST", "/jobs", jobs)
    visit(page, daemon)
    field(page, "Search jobs").press_sequentially("pin")
    expect(rows(page).first).to_contain_text("pin-0")
    follow(page, "Next")
    follow(page, "pin-90")
    expect(page.locator("h1")).to_have_text("pin-90")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.get_by_role("link", name="pin-90")).to_be_in_viewport()
        expect(field(page, "Search jobs")).to_have_value("pin")
    follow(page, "Runs")
    follow(page, "Jobs")
    expect(rows(page).first).to_contain_text("pin-50")


def test_older_runs_keep_the_filter(daemon, page):
    for exec, shards in (("false", 3), ("true", 5), ("false", 50)):
        daemon.steps(daemon.fire(daemon.add(exec, shards=shards)))
    visit(page, daemon, "runs")
    field(page, "State").select_option("failed")
    expect(page.get_by_role("link", name="Older")).to_have_attribute(
        "href", "#/runs?state=failed&before=9"
    )
    follow(page, "Older")
    expect(rows(page).locator(".badge")).to_have_text(["failed"] * 3)


def test_updates_keep_a_selection_and_go_on_after_an_error(daemon, page):
    run = daemon.fire(daemon.add("echo one; until [ -e go ]; do sleep 0.1; done; echo two"))
    visit(page, daemon, f"runs/{run['id']}")
    log = page.get_by_role("log")
    expect(log).to_have_text("one")
    log.dblclick(position={"x": 22, "y": 20})
    page.route(
        "**/runs/1",
        lambda route: route.fulfill(status=500, json={"code": "internal", "error": "x"}),
    )
    expect(page.locator("#offline")).to_contain_text("internal error")
    page.unroute("**/runs/1")
    (daemon.folder / "go").touch()
    expect(log).to_have_text("one\ntwo")
    expect(page.locator(".heading .badge")).to_have_text("succeeded")
    expect(page.locator("#offline")).to_be_empty()
    assert page.locator("html").evaluate("() => String(getSelection())") == "one"
    visit(page, daemon, "runs/99")
    expect(page.locator("h1")).to_have_text("Not found")


def test_each_token_is_offered_only_what_it_may_do(daemons, page):
    tokens = {
        f"MINUTELY_{role}TOKEN": f"{role}token-of-enough-length" for role in ("", "READ_", "RUN_")
    }
    daemon = daemons(env=tokens).start()
    daemon.headers = {"Authorization": f"Bearer {tokens['MINUTELY_TOKEN']}"}
    daemon.add(name="a", group="g")
    daemon.add(name="b", after=["a"])
    daemon.steps(daemon.fire("a"))
    daemon.ok("PUT", "/groups/g", {"limit": 2})

    def offered():
        found = set()
        signs = {"jobs": "tbody", "jobs/1": ".facts", "runs/1": ".facts"}
        signs |= {"workflows/1": ".box", "flows/1": ".track", "nodes": ".gauge"}
        for view, sign in signs.items():
            visit(page, daemon, view)
            expect(page.locator(sign).first).to_be_visible()
            found |= set(page.locator("main button").all_text_contents())
        found -= {"Explain", "Search", "Download"}
        return found - {"\N{MINUS SIGN}", "+", "←", "→", "Fit", "Reset", "Go to the failed job"}

    visit(page, daemon)
    press(page, "Cancel")
    for _ in range(2):
        with page.expect_response("**/overview"):
            expect(page.locator("#offline")).to_contain_text("not signed in")
    expect(page.locator("dialog")).to_have_count(0)
    press(page, "Sign in")
    page.keyboard.type(tokens["MINUTELY_READ_TOKEN"] + "\n")
    assert offered() == set()
    press(page, "Sign out")
    field(page, "Token").fill(tokens["MINUTELY_RUN_TOKEN"])
    press(page, "Sign in")
    steering = {
        "Run",
        "Pause",
        "Resume",
        "Retry",
        "Cancel run",
        "Raise priority",
        "Cancel flow",
        "Retry failed",
    }
    steering |= {"Backfill", "Tick failed dates", "Retry ticked dates", "Run ticked dates"}
    assert offered() == steering
    visit(page, daemon)
    press(page, "Pause a")
    expect(rows(page).first).to_contain_text("paused")
