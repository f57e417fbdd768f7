"""A button for several jobs acts on those that the user has seen selected, and on no others."""

from page.browsing import expect, field, follow, press, rows, visit


def add_jobs(daemon, count, project):
    job = {"cron": "@yearly", "exec": "true", "project": project}
    daemon.ok("POST", "/jobs", [job | {"name": f"{project}-{number}"} for number in range(count)])


def paused_names(daemon):
    return [job["name"] for job in daemon.get("/jobs?paused=true")]


def test_a_tile_keeps_the_chosen_project(daemon, page):
    for project in ("shop", "blog"):
        daemon.execute("false", name=f"{project}-broken", project=project)
    daemon.add(name="fine", project="shop")
    visit(page, daemon)
    field(page, "Project").select_option("shop")
    failing = page.locator(".tile", has_text="Failing")
    expect(failing).to_have_text("Failing2 unfiltered")
    failing.click()
    expect(rows(page)).to_have_count(1)
    field(page, "Select all").check()
    press(page, "Pause selected")
    expect(rows(page)).to_contain_text("paused")
    assert paused_names(daemon) == ["shop-broken"]


def test_a_tick_that_was_hidden_does_not_come_back(daemon, page):
    add_jobs(daemon, 3, "shop")
    visit(page, daemon)
    field(page, "Select all").check()
    field(page, "Search jobs").fill("shop-1")
    expect(rows(page)).to_have_count(1)
    field(page, "Search jobs").fill("")
    expect(rows(page)).to_have_count(3)
    expect(page.locator(".bulk label")).to_have_text("1 job selected")


def test_all_means_every_page_of_the_filter(daemon, page):
    add_jobs(daemon, 120, "shop")
    add_jobs(daemon, 2, "blog")
    visit(page, daemon, "jobs?project=shop")
    field(page, "Select this page").check()
    count = page.locator(".bulk label")
    expect(count).to_have_text("50 jobs selected on this page")
    press(page, "Select all pages")
    expect(count).to_have_text("120 jobs selected on all pages")
    field(page, "Search jobs").fill("shop-")
    expect(count).to_have_text("50 jobs selected on this page")
    press(page, "Select all pages")
    expect(count).to_contain_text("120 jobs")
    press(page, "Pause selected")
    expect(count).to_have_text("Select this page")
    assert paused_names(daemon) == [f"shop-{number}" for number in range(120)]


def test_deleting_the_last_page_leads_to_the_jobs_that_are_left(daemon, page):
    add_jobs(daemon, 52, "shop")
    visit(page, daemon)
    follow(page, "Next")
    expect(rows(page)).to_have_count(2)
    field(page, "Select this page").check()
    press(page, "Delete selected")
    press(page, "Delete")
    expect(rows(page)).to_have_count(50)


def test_a_lost_answer_runs_no_job_twice(daemon, page):
    add_jobs(daemon, 3, "shop")
    visit(page, daemon)
    field(page, "Select all").check()
    press(page, "Run selected")
    page.route("**/jobs/2/run", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Run")
    expect(page.locator("footer .problem")).to_contain_text("No answer came")
    press(page, "Run")
    expect(page.locator("dialog")).to_have_count(0)
    assert sorted(run["job"] for run in daemon.runs()) == [1, 2, 3]
