"""A job's page and a run's page: reasons, settings, changes and figures."""

from harness import until

from minutely.store.spec import Spec
from page.browsing import expect, field, follow, press, rows, visit


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def setting(page, name):
    return page.locator(f".settings [data-key={name}] dd")


def test_a_read_token_sees_every_setting_and_no_secret(daemons, page):
    tokens = {"MINUTELY_TOKEN": "a" * 30, "MINUTELY_READ_TOKEN": "r" * 30}
    daemon = daemons(env=tokens).start()
    daemon.headers = {"Authorization": f"Bearer {tokens['MINUTELY_TOKEN']}"}
    job = daemon.add(name="a", env={"WORD": "canary"}, timeout="1h30m", retries=3, success=[1, 2])
    page.route("**/jobs/1", lambda route: route.fulfill(json=job | {"new_field": ["x", "y"]}))
    visit(page, daemon, "jobs/1")
    field(page, "Token").fill(tokens["MINUTELY_READ_TOKEN"])
    press(page, "Sign in")
    shown = {"env": "WORD: ***", "timeout": "1h30m", "retries": "3", "success": "1, 2"}
    shown |= {"failover": "no", "group": "none", "new_field": "x, y"}
    for name, text in shown.items():
        expect(setting(page, name)).to_have_text(text)
    declared = Spec.__struct_encode_fields__
    assert set(page.locator(".settings dt code").all_text_contents()) == {*declared, "new_field"}
    expect(page.locator("main")).not_to_contain_text("canary")


def test_changes_show_both_values_and_who_made_them(daemon, page):
    daemon.add(name="a", cron="0 7 1 1 *")
    for number in range(20):
        daemon.ok("PATCH", "/jobs/a", {"note": f"note {number}"})
    daemon.headers = {"Minutely-Actor": "ada"}
    daemon.ok("PATCH", "/jobs/a", {"cron": "0 8 1 1 *", "timeout": "90s"})
    visit(page, daemon, "jobs/1")
    changes = card(page, "Changes").locator("tbody tr")
    for text in ("cron from 0 7 1 1 * to 0 8 1 1 *", "timeout from none to 1m30s", "ada"):
        expect(changes.first).to_contain_text(text)
    follow(page, "Older")
    expect(changes).to_have_count(2)
    expect(changes.last).to_contain_text("created")


def test_time_and_memory_are_charted(daemon, page):
    job = daemon.add("head -c 30000000 /dev/zero | sort | wc -c", name="a")
    runs = [daemon.wait(daemon.fire(job)) for _ in range(2)]
    visit(page, daemon, "jobs/1")
    for title in ("Run time", "CPU time", "Peak memory"):
        expect(card(page, title).locator(".bar")).to_have_count(2)
    memory = f"{round(runs[-1]['peak_memory'] / 1e6, 1):g} MB"
    expect(card(page, "Peak memory")).to_contain_text(f"The latest: {memory}")
    card(page, "Peak memory").locator(".bar").last.click()
    expect(page.locator(".facts")).to_contain_text(f"Peak memory{memory}")


def test_a_time_with_no_run_is_explained_in_the_daemons_words(daemon, page):
    daemon.add(name="a", cron="0 9 1 1 *", timezone="Asia/Tokyo")
    visit(page, daemon, "jobs/1")
    expect(page.locator(".why p")).to_have_text(daemon.get("/jobs/a/why")["text"])
    field(page, "Another time, in Asia/Tokyo").fill("2020-01-01T09:30")
    page.get_by_role("button", name="Explain").press("Enter")
    earlier = daemon.get("/jobs/a/why?at=2020-01-01T09:30")
    assert earlier["cause"] == "not_created"
    expect(page.locator(".why p")).to_have_text(earlier["text"])


def test_a_skipped_run_says_why_in_every_view_and_links_to_the_cause(daemon, page):
    job = daemon.add("sleep 300", name="a")
    daemon.wait(daemon.fire(job), "running")
    assert daemon.wait(daemon.fire(job))["state"] == "skipped"
    visit(page, daemon, "runs?job=1")
    expect(rows(page).first).to_contain_text(daemon.get("/runs/2")["reason"])
    expect(page.locator(".chip")).to_contain_text("job a")
    follow(page, "Run 2")
    page.locator(".why").get_by_role("link", name="run 1").click()
    expect(page.locator("h1")).to_have_text("Run 1 of a")


def test_a_wait_for_a_retry_has_its_count_and_time_and_can_be_cut_short(daemon, page):
    job = daemon.add("echo no disk; exit 3", name="a", retries=3, retry_delay="50m")
    daemon.fire(job)
    retry_at = until(lambda: daemon.get("/runs/1")["retry_at"])
    clock = page.evaluate("time => new Date(time).toISOString().slice(11, 19)", retry_at)
    visit(page, daemon)
    expect(rows(page)).to_contain_text("attempt 2 of 4 starts at")
    follow(page, "waiting")
    expect(page.locator(".heading .tag")).to_have_text("1 of 4 attempts made")
    expect(page.locator(".facts > div", has_text="Next attempt")).to_contain_text(clock)
    expect(card(page, "Output of attempt 1")).to_contain_text("no disk")
    press(page, "Retry")
    expect(page.locator(".heading .tag")).to_have_text("2 of 4 attempts made")
    press(page, "Cancel run")
    press(page, "Cancel the run")
    expect(page.locator(".heading .badge")).to_have_text("cancelled")


def test_the_next_step_of_a_reason_is_a_button_and_names_are_links(daemon, page):
    daemon.add("test -e mended", name="load (eu)")
    daemon.add(name="load", after=["load (eu)"])
    daemon.steps(daemon.fire(1))
    visit(page, daemon, "runs/2")
    why = page.locator(".why")
    for name, address in (("load", "#/jobs/2"), ("load (eu)", "#/jobs/1")):
        expect(why.get_by_role("link", name=name, exact=True)).to_have_attribute("href", address)
    (daemon.folder / "mended").touch()
    why.get_by_role("button", name="Retry run 1").press("Enter")
    expect(page.locator(".heading .badge")).to_have_text("succeeded")
