"""The page keeps a job's `period`, and shows what a run still lacks."""

from page.browsing import expect, field, fill_job, press, rows, save, step, visit
from page.drawing import save_changes


def add_pipeline(daemon):
    """Job 3 needs yesterday's firings of job 1, and today's of job 2."""
    daemon.add(name="ingest", cron="0 0,12 * * *", paused=True)
    daemon.add(name="eu", cron="0 1 * * *", paused=True)
    daemon.add(name="load", after=["ingest", "eu"], period={"ingest": "yesterday", "eu": "today"})


def period_of(daemon, name):
    return daemon.get(f"/jobs/{name}")["period"]


def test_the_form_keeps_the_period_of_the_jobs_that_are_still_followed(daemon, page):
    add_pipeline(daemon)
    visit(page, daemon, "jobs/3")
    for label, text, period in (
        ("Note", "Ask Ada.", {"ingest": "yesterday", "eu": "today"}),
        ("Follows", "ingest", {"ingest": "yesterday"}),
    ):
        expect(page.locator(".facts")).to_contain_text("yesterday of ingest")
        press(page, "Edit load")
        page.get_by_text("More settings").click()
        field(page, label).fill(text)
        save(page)
        assert period_of(daemon, "load") == period


def test_the_period_moves_with_an_edge(daemon, page):
    add_pipeline(daemon)
    visit(page, daemon, "workflows/3")
    press(page, "The edge from ingest to load")
    press(page, "Insert a job")
    fill_job(page, "clean")
    press(page, "Done")
    step(page, "eu").click()
    field(page, "Name").fill("europe")
    press(page, "Done")
    save_changes(page)
    assert period_of(daemon, "load") == {"clean": "yesterday", "europe": "today"}
    step(page, "clean").click()
    press(page, "Delete this job")
    press(page, "Save")
    press(page, "Delete and save")
    expect(page.get_by_text("not saved")).to_have_count(0)
    assert period_of(daemon, "load") == {"ingest": "yesterday", "europe": "today"}


def test_a_job_with_a_period_and_one_parent_opens_as_a_join(daemon, page):
    daemon.add(name="load", cron="0 1 * * *", paused=True)
    daemon.add(name="report", after=["load"], period="this_month")
    visit(page, daemon, "workflows/2")
    expect(page.get_by_role("heading", level=1)).to_have_text("Workflow of report")
    step(page, "report").click()
    field(page, "Project").fill("shop")
    press(page, "Done")
    save(page)
    assert period_of(daemon, "report") == "this_month"


def test_a_waiting_run_lists_the_firings_that_it_lacks(daemon, page):
    add_pipeline(daemon)
    daemon.ok("POST", "/jobs/eu/backfill", {"from": "2025-03-02", "to": "2025-03-02"})
    daemon.until(lambda: daemon.get("/runs?job=eu&state=succeeded"))
    (run,) = daemon.until(lambda: daemon.get("/runs?job=load"))
    visit(page, daemon, f"runs/{run['id']}")
    expect(page.locator(".facts")).to_contain_text("Date2025-03-02")
    expect(rows(page).locator("[data-label=Due]")).to_have_text(
        ["1 Mar 2025, 00:00:00 UTC", "1 Mar 2025, 12:00:00 UTC"]
    )
