"""Statistics, attempts and the timeline agree with the runs."""

from datetime import UTC, datetime, timedelta

from page.browsing import expect, follow, press, rows, visit

SUCCEEDS_THE_SECOND_TIME = "test -e tried && echo mended || { touch tried; echo broken; exit 3; }"


def test_every_figure_links_to_the_runs_that_it_counts(daemon, page):
    daemon.add(name="first", project="shop")
    daemon.add(SUCCEEDS_THE_SECOND_TIME, name="second", after=["first"], project="shop")
    daemon.steps(run := daemon.fire("first"))
    daemon.ok("POST", f"/flows/{run['flow']}/retry")
    daemon.steps(run)
    daemon.execute("false")
    daemon.wait(daemon.fire(daemon.add("sleep 300")), "running")
    visit(page, daemon, "stats")
    expect(page.locator(".numbers")).to_have_count(2)
    links = page.locator(".tile, .numbers a, .card[data-key='Today by project'] span a")
    figures = links.evaluate_all(
        "links => links.map(link => [link.hash, +link.textContent.match(/\\d+$/)])"
    )
    assert sorted(count for _, count in figures if count) == [1, 1, 1, 1, 1, 2, 2, 3]
    for address, count in figures:
        page.goto(daemon.url + "/" + address)
        expect(page.locator("tbody, .empty")).to_be_visible()
        expect(rows(page)).to_have_count(count)


def test_an_earlier_attempt_shows_its_own_result(daemon, page):
    run = daemon.execute(SUCCEEDS_THE_SECOND_TIME, retries=1, retry_delay=0)
    visit(page, daemon, f"runs/{run['id']}")
    expect(page.get_by_role("log")).to_have_text("mended")
    follow(page, "Attempt 1")
    expect(page.get_by_role("log")).to_have_text("broken")
    expect(page.locator(".heading .badge")).to_have_text("failed")
    expect(page.locator(".facts")).to_contain_text("Exit status3")


def test_the_timeline_leaves_nothing_out_and_zooms(daemon, page):
    daemon.execute(SUCCEEDS_THE_SECOND_TIME, retries=1, retry_delay=0)
    jobs = daemon.ok("POST", "/jobs", [{"cron": "@manual", "exec": "true", "shards": 5}] * 70)
    for run in [daemon.fire(job) for job in jobs]:
        daemon.steps(run)
    long = daemon.execute("sleep 0.5", name="long")
    bars = page.locator(".track .bar")
    began = datetime.now(UTC) - timedelta(minutes=5)
    visit(page, daemon, f"timeline?from={began:%FT%TZ}&to={began + timedelta(minutes=8):%FT%TZ}")
    expect(bars).to_have_count(2 + 350 + 1)
    expect(page.locator(".track")).to_have_count(72)
    expect(page.locator(".track .bar.failed")).to_have_attribute("href", "#/runs/1?attempt=1")
    axis = page.locator(".axis").bounding_box()
    page.mouse.move(axis["x"] + 2, axis["y"] + 5)
    page.mouse.down()
    page.mouse.move(axis["x"] + axis["width"] / 10, axis["y"] + 5)
    page.mouse.up()
    expect(bars).to_have_count(0)

    # A period that a run neither starts nor ends in, as when it crosses midnight.
    middle = datetime.fromisoformat(long["started"]).astimezone(UTC) + timedelta(seconds=0.2)
    visit(
        page,
        daemon,
        f"timeline?from={middle:%FT%T.%fZ}&to={middle + timedelta(seconds=0.1):%FT%T.%fZ}",
    )
    expect(bars).to_have_count(1)
    press(page, "Reset")
    expect(page).to_have_url(f"{daemon.url}/#/timeline")
    press(page, "Zoom into the timeline")
    expect(page.locator(".axis span")).to_have_text(["06:00", "09:00", "12:00", "15:00", "18:00"])


def test_a_long_job_whose_successes_have_left_the_history_still_leads_somewhere(daemons, page):
    daemon = daemons("--history", 1).start()
    daemon.execute("mkdir only-once", name="backup")
    daemon.wait(daemon.fire("backup"))
    daemon.until(lambda: not daemon.get("/runs?state=succeeded"))
    for place in range(3):  # Its name, its bar and its figure.
        visit(page, daemon, "stats")
        page.locator(".card[data-key='Longest jobs'] a").nth(place).click()
        page.mouse.move(0, 0)
        expect(rows(page).locator("[data-label=Job]")).to_have_text(["backup"])
