"""The grid of a workflow, the list of workflows, and the reasons that a flow shows."""

from datetime import UTC, datetime, timedelta

from page.browsing import button, expect, field, follow, press, rows, step, visit

NIGHTS = [datetime.now(UTC).date() - timedelta(days=back) for back in (4, 3, 2)]


def cell(page, name, night):
    """The grid's 14 columns end on today."""
    column = 13 - (datetime.now(UTC).date() - night).days
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))
    return row.get_by_role("gridcell").nth(column)


def details(page):
    return page.get_by_role("region", name="The open cell")


def backfill(daemon, name, first, last):
    daemon.ok("POST", f"/jobs/{name}/backfill", {"from": str(first), "to": str(last)})


def settle(daemon, count):
    daemon.until(lambda: sum(bool(run["ended"]) for run in daemon.runs()) == count)


def add_three_nights(daemon):
    """The join fails on the first and the last night, until the file `mended` exists."""
    for name in ("eu", "us"):
        daemon.add(name=name, cron="0 1 * * *", paused=True)
    command = f'test "$MINUTELY_DUE_DATE" = {NIGHTS[1]} -o -e mended'
    daemon.add(command, name="merge", after=["eu", "us"])
    daemon.add(name="mail", after=["merge"])
    for name in ("eu", "us"):
        backfill(daemon, name, NIGHTS[0], NIGHTS[2])
    settle(daemon, 12)


def test_a_failed_join_is_seen_explained_and_retried_for_all_its_nights(daemon, page):
    add_three_nights(daemon)
    visit(page, daemon, "workflows")
    expect(rows(page)).to_have_count(1)
    expect(page.locator(".week a")).to_have_text(["✕", "✓", "✕"])
    rows(page).locator("[data-label='Latest trouble']").get_by_role("link", name="merge").click()
    expect(details(page).locator(".why")).to_contain_text("failed")
    for night, sign in zip(NIGHTS, "✕✓✕", strict=True):
        expect(cell(page, "merge", night)).to_have_text(sign)
    cell(page, "mail", NIGHTS[0]).click()
    expect(details(page).get_by_role("heading")).to_contain_text("skipped")
    expect(details(page).locator(".why")).to_contain_text("merge")
    follow(page, "Open the run")
    expect(page.get_by_role("heading", level=1)).to_contain_text("mail")
    page.go_back()
    expect(cell(page, "mail", NIGHTS[0])).to_have_attribute("aria-selected", "true")

    (daemon.folder / "mended").touch()
    expect(button(page, "Retry ticked dates")).to_be_disabled()
    press(page, "Tick failed dates")
    press(page, "Retry ticked dates")
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(["merge", "merge"])
    press(page, "Retry")
    for night in NIGHTS:
        expect(cell(page, "mail", night)).to_have_text("✓")
    assert [run["attempt"] for run in daemon.runs({"id": 3})] == [2, 1, 2]


def test_the_keyboard_opens_a_cell_and_runs_a_job_for_ticked_dates(daemon, page):
    daemon.add(name="extract", cron="0 1 * * *", paused=True)
    daemon.add(name="load", after=["extract"])
    visit(page, daemon, "workflows/1")
    field(page, "Dates shown").focus()

    def keys(*names):
        for name in names:
            page.keyboard.press(name)

    keys("Tab", "ArrowLeft", "ArrowLeft", "ArrowDown", "Enter")
    expect(details(page)).to_be_focused()
    expect(details(page)).to_contain_text("nothing was due")
    keys("Escape")
    expect(cell(page, "load", NIGHTS[2])).to_be_focused()
    keys("ArrowUp", "ArrowUp", "Space", "ArrowLeft", "ArrowLeft", "Space", "Tab")
    expect(page.get_by_text("2 dates ticked")).to_be_visible()
    button(page, "Run ticked dates").press("Enter")
    button(page, "Run").press("Enter")
    settle(daemon, 4)
    assert [run["date"] for run in daemon.runs({"id": 2})] == [str(NIGHTS[0]), str(NIGHTS[2])]
    expect(cell(page, "load", NIGHTS[0])).to_have_text("✓")


def test_a_refused_date_stops_no_other_and_none_is_run_twice(daemon, page):
    daemon.add(name="weekly", cron=f"0 1 * * {NIGHTS[2].isoweekday()}", paused=True)
    visit(page, daemon, "workflows/1")
    for column in (10, 11):
        page.get_by_role("checkbox").nth(column).check()
    press(page, "Run ticked dates")
    press(page, "Run")
    problem = page.get_by_role("dialog").get_by_role("alert")
    expect(problem).to_contain_text("1 of 2 were started")
    press(page, "Run")
    expect(problem).not_to_contain_text("were started")
    expect(problem).to_contain_text("no firing")
    assert [run["date"] for run in daemon.runs()] == [str(NIGHTS[2])]


def test_a_phone_backfills_and_reads_a_date_with_several_firings(daemon, phone):
    fails_once = "test -e seen || ! touch seen"
    daemon.add(fails_once, name="ingest", cron="0 */8 * * *", paused=True)
    visit(phone, daemon, "workflows/1")
    button(phone, "Backfill").tap()
    for label in ("From", "To"):
        field(phone, label).fill(str(NIGHTS[2]))
    button(phone, "Backfill").tap()
    settle(daemon, 3)
    cell(phone, "ingest", NIGHTS[2]).tap()
    expect(details(phone).get_by_role("heading")).to_contain_text("1 failed, 2 succeeded")
    expect(details(phone).get_by_role("heading")).to_be_in_viewport()
    expect(rows(details(phone))).to_have_count(3)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_firing_without_a_run_shows_the_daemons_reason(daemon, page):
    daemon.add(name="nightly", cron="0 1 * * *", paused=True)
    # A real daemon's clock cannot be moved, so the grid is given a due time that has passed.
    due = f"{NIGHTS[2]}T01:00:00+00:00"
    grid = daemon.get("/jobs/1/grid")
    grid["rows"][0]["cells"][11] = {"state": "no_run", "no_run_at": due}
    page.route("**/jobs/1/grid", lambda route: route.fulfill(json=grid))
    visit(page, daemon, "workflows/1")
    cell(page, "nightly", NIGHTS[2]).click()
    why = daemon.get(f"/jobs/1/why?at={due.replace('+', '%2B')}")
    expect(details(page).locator(".why p")).to_have_text(why["text"])


def test_the_last_of_many_rows_gets_its_cells(daemon, page):
    below = [{"name": f"job-{n}", "exec": "true", "after": ["top"]} for n in range(120)]
    daemon.ok("POST", "/jobs", [{"name": "top", "exec": "true", "cron": "@manual"}, *below])
    visit(page, daemon, "workflows/1?days=90")
    last = page.get_by_role("row").filter(has_text="job-119")
    last.scroll_into_view_if_needed()
    expect(last.get_by_role("gridcell")).to_have_count(90)


def test_a_flow_that_waits_says_for_what_in_the_list_and_on_its_page(daemon, page):
    for name in ("eu", "us"):
        daemon.add(name=name, cron="0 1 * * *", paused=True)
    daemon.add(name="merge", after=["eu", "us"])
    backfill(daemon, "eu", NIGHTS[0], NIGHTS[0])
    (run,) = daemon.until(lambda: daemon.get("/runs?job=merge"))
    visit(page, daemon, "flows?state=waiting")
    expect(rows(page).locator("[data-label=Reason]")).to_contain_text("a success of us")
    follow(page, f"Flow {run['flow']}")
    expect(step(page, "merge")).to_contain_text("waits for a success of us")
    expect(page.locator(".why").get_by_role("link", name="us", exact=True)).to_be_visible()


def test_a_cancelled_flow_has_reasons_and_nothing_that_went_wrong(daemon, page):
    daemon.add("sleep 300", name="slow")
    daemon.add(name="next", after=["slow"])
    run = daemon.wait(daemon.fire("slow"), "running")
    daemon.ok("POST", f"/flows/{run['flow']}/cancel")
    daemon.steps(run)
    visit(page, daemon, f"flows/{run['flow']}")
    expect(step(page, "next")).to_contain_text("cancelled by request")
    expect(page.get_by_text("What went wrong")).to_have_count(0)
    expect(page.locator(".unstarted")).to_contain_text("was cancelled")
