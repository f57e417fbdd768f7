"""The job form: what it sends, and the schedule picker."""

import getpass

import pytest

from page.browsing import (
    button,
    expect,
    field,
    fill_job,
    lose_the_next_answer,
    open_form,
    press,
    rows,
    save,
    visit,
    writes_of,
)

KEPT = "*** (kept)"


def test_a_conflict_is_shown_and_the_other_change_survives(daemon, page):
    job = daemon.add("printenv WORD", name="a", cron="0 9 * * *")
    writes = writes_of(page)
    open_form(page, daemon, "a")
    field(page, "At").fill("10:15")
    theirs = daemon.ok("PATCH", "/jobs/a", {"paused": True, "env": {"WORD": "theirs"}})
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text(
        "Someone else has changed a (env, paused). Nothing was saved."
    )
    expect(field(page, "At")).to_have_value("10:15")
    assert daemon.get("/jobs/a") == theirs
    save(page)
    assert writes == [
        {"cron": "15 10 * * *", "revision": each["revision"]} for each in (job, theirs)
    ]
    assert daemon.get("/jobs/a")["paused"]
    assert daemon.output(daemon.wait(daemon.fire(job))) == b"theirs\n"


def test_secrets_change_one_by_one_and_may_come_from_files(daemon, page):
    (secret := daemon.folder / "secret").write_text("filed\n")
    urls = ["http://127.0.0.1:1/one", "http://127.0.0.1:1/two"]
    job = daemon.add(
        "echo $KEPT $GONE $NEW", name="a", env={"KEPT": "kept", "GONE": "gone"}, notify=urls
    )
    writes = writes_of(page)
    open_form(page, daemon, "a")
    page.get_by_text("More settings").click()
    page.locator(".secret", has=page.locator("[value=GONE]")).get_by_role("button").click()
    press(page, "Add a variable")
    field(page, "Name of the variable").fill("NEW")
    field(page, "Value of the variable: where it comes from").select_option("From file")
    field(page, "Value of the variable").fill(str(secret))
    page.get_by_label("Remove the receiver").first.click()
    field(page, "Note").fill("Ask Ada.")
    field(page, "Nodes or labels").fill("!other, !third")
    save(page)
    assert writes[0] == {
        "env": {"GONE": None, "NEW": {"file": str(secret)}},
        "notify": ["***2"],
        "note": "Ask Ada.",
        "nodes": ["!other", "!third"],
        "revision": job["revision"],
    }
    assert daemon.output(daemon.wait(daemon.fire(job))) in (b"kept filed\n", b"kept ***\n")
    visit(page, daemon, "jobs/1")
    expect(page.locator("main")).to_contain_text("Ask Ada.")


def test_an_http_job_is_made_edited_and_turned_into_a_command(daemon, page, receivers):
    receiver = receivers()
    open_form(page, daemon)
    field(page, "Name").fill("call")
    field(page, "Task").select_option("Call a URL")
    field(page, "URL").fill(receiver.url)
    field(page, "Body").fill('{"old": 1}')
    press(page, "Add a header")
    field(page, "Name of the header").fill("Authorization")
    field(page, "Value of the header").fill("Bearer canary")
    save(page)
    press(page, "Edit call")
    expect(field(page, "Value of the header")).to_have_attribute("placeholder", KEPT)
    field(page, "Body").fill('{"new": 2}')
    save(page)
    press(page, "Run call")
    expect(page.locator(".facts")).to_contain_text("HTTP status200")
    assert receiver.got == [{"new": 2, "authorization": "Bearer canary"}]
    press(page, "Edit job")
    field(page, "Task").select_option("Run a command")
    field(page, "Command").fill("date")
    page.get_by_text("More settings").click()
    field(page, "Ping URL").fill(receiver.url)
    field(page, "Run as user").fill(user := getpass.getuser())
    press(page, "Save")
    expect(page.locator("dialog").last).to_contain_text("the header Authorization and the body")
    press(page, "Delete and go on")
    expect(page.locator("dialog")).to_have_count(0)
    job = daemon.get("/jobs/call")
    assert (job["exec"], job["http"], job["ping"], job["user"]) == ("date", None, "***", user)


def test_the_picker_takes_sets_and_keeps_what_was_chosen(daemon, page):
    open_form(page, daemon)
    cron, repeat = field(page, "Cron expression"), field(page, "Repeat")
    fill_job(page, "a")
    field(page, "At").fill("09:30")
    repeat.select_option("weekly")
    for day in ("Mon", "Tue", "Wed", "Thu", "Fri"):
        field(page, day).check()
    expect(cron).to_have_value("30 9 * * 1-5")
    repeat.select_option("monthly")
    for day in ("1", "15", "Last"):
        page.get_by_role("checkbox", name=day, exact=True).check()
    expect(cron).to_have_value("30 9 1,15,L * *")
    repeat.select_option("hourly")
    for hour in ("08", "09", "10", "17"):
        page.get_by_role("checkbox", name=hour, exact=True).check()
    expect(cron).to_have_value("30 8-10,17 * * 1-5")
    field(page, "At minute").fill("45")
    field(page, "At minute").fill("75")
    repeat.select_option("weekly")
    expect(cron).to_have_value("45 9 * * 1-5")
    save(page)
    assert daemon.get("/jobs/a")["cron"] == "45 9 * * 1-5"


def test_a_typed_expression_sets_the_picker(daemon, page):
    open_form(page, daemon)
    for typed, kind, as_daily in (
        ("30 9 * * MON-FRI", "weekdays", "30 9 * * *"),
        ("35 9 * * MON,FRI", "weekly", "35 9 * * *"),
        ("5 04 1-3,L * *", "monthly", "5 4 * * *"),
        ("10 8,20 * * 0", "hourly", "10 4 * * *"),
        ("*/15 6 * * *", "minutes", "10 4 * * *"),
        ("20 7 1 * 5", "custom", "20 7 * * *"),
        ("25 6 * 2 *", "custom", "25 6 * * *"),
        ("@at 2090-03-01T18:40:00+00:00", "once", "40 18 * * *"),
        ("@weekly", "weekly", "0 0 * * *"),
        ("15 30 8 ? * MON", "custom", "30 8 * * *"),
    ):
        field(page, "Cron expression").fill(typed)
        expect(field(page, "Repeat")).to_have_value(kind)
        field(page, "Repeat").select_option("daily")
        expect(field(page, "Cron expression")).to_have_value(as_daily)
    field(page, "Repeat").select_option("custom")
    expect(field(page, "Cron expression")).to_have_value(typed)


def test_passing_over_every_week_chooses_no_day(daemon, page):
    open_form(page, daemon)
    for kind, cron in (("weekly", ""), ("hourly", "0 * * * *")):
        field(page, "Repeat").select_option(kind)
        expect(field(page, "Cron expression")).to_have_value(cron)


def test_typing_into_a_secret_replaces_its_mask(daemon, page):
    job = daemon.add("printenv WORD", name="a", env={"WORD": "old"})
    open_form(page, daemon, "a")
    page.get_by_text("More settings").click()
    field(page, "Value of the variable").click()
    page.keyboard.type("new")
    save(page)
    assert daemon.output(daemon.wait(daemon.fire(job))) == b"new\n"


def test_a_receivers_mask_is_not_sent_once_it_means_another(daemon, page):
    daemon.add(name="a", notify=["http://127.0.0.1:1/one", "http://127.0.0.1:1/two"])
    open_form(page, daemon, "a")
    page.get_by_text("More settings").click()
    page.get_by_label("Remove the receiver").first.click()
    field(page, "Note").fill("mine")
    daemon.ok("PATCH", "/jobs/a", {"notify": ["http://127.0.0.1:1/new", "***1", "***2"]})
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text(
        "Your change to the receivers no longer fits"
    )
    save(page)
    assert (len(daemon.get("/jobs/a")["notify"]), daemon.get("/jobs/a")["note"]) == (3, "mine")


def test_an_edit_of_a_body_keeps_its_long_numbers(daemon, page):
    daemon.add(
        None, name="a", http={"url": "http://127.0.0.1:1", "body": {"id": 2**63 - 1, "kind": "old"}}
    )
    open_form(page, daemon, "a")
    field(page, "Body").fill(field(page, "Body").input_value().replace("old", "new"))
    save(page)
    assert daemon.get("/jobs/a")["http"]["body"] == {"id": 2**63 - 1, "kind": "new"}


def test_a_one_off_time_in_berlin_as_seen_from_new_york(daemon, tabs):
    page = tabs(timezone_id="America/New_York")
    open_form(page, daemon)
    fill_job(page, "once")
    field(page, "Repeat").select_option("Once")
    field(page, "On").fill("2090-03-01")
    field(page, "Time zone").fill("berlin")
    expect(page.locator("#preview li")).to_have_text(["Wed, 1 Mar 2090, 09:00 (UTC+01:00)"])
    save(page)
    job = daemon.get("/jobs/once")
    assert (job["timezone"], job["next"]) == ("Europe/Berlin", "2090-03-01T09:00:00+01:00")
    expect(rows(page)).to_contain_text("1 Mar 2090, 09:00 Europe/Berlin")
    visit(page, daemon, "jobs/1")
    expect(page.locator(".facts")).to_contain_text("1 Mar 2090, 03:00:00 GMT-5")


def test_escape_asks_before_it_drops_what_was_typed(daemon, page):
    open_form(page, daemon)
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    expect(button(page, "New job")).to_be_focused()
    press(page, "New job")
    fill_job(page, "typed")
    for dialogs in (2, 1, 2, 1, 2):
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(dialogs)
    expect(field(page, "Name")).to_have_value("typed")
    press(page, "Discard")
    expect(page.locator("dialog")).to_have_count(0)


def test_refusals_point_at_their_field_and_a_lost_answer_is_no_refusal(daemon, page):
    daemon.add(name="taken")
    open_form(page, daemon)
    fill_job(page, "taken")
    press(page, "Save")
    problem = page.locator("footer .problem")
    expect(problem).to_have_text("That name is taken. Choose another.")
    expect(field(page, "Name")).to_be_focused()
    field(page, "Name").fill("free")
    page.get_by_text("More settings").click()
    field(page, "Timeout").fill("soon")
    page.get_by_text("More settings").click()
    press(page, "Save")
    expect(field(page, "Timeout")).to_be_focused()
    field(page, "Timeout").fill("1h")
    page.route("**/jobs", lambda route: (route.fetch(), route.abort()))
    press(page, "Save")
    expect(problem).to_contain_text("may have been done")
    assert daemon.get("/jobs/free")["timeout"] == 3600


def test_a_job_that_a_file_owns_says_so(daemon, page):
    daemon.ok(
        "PUT", "/jobs?source=shop.yaml", [{"name": "owned", "cron": "@daily", "exec": "true"}]
    )
    open_form(page, daemon, "owned")
    expect(rows(page)).to_contain_text("from shop.yaml")
    expect(page.get_by_role("dialog")).to_contain_text("The file “shop.yaml” owns this job")


@pytest.mark.parametrize("name", ["backup", ""])
def test_saving_again_after_a_lost_answer_edits_the_job_that_was_made(daemon, page, name):
    daemon.add(name="taken")
    daemon.add(cron="0 9 * * *")  # An older job that looks like the new one is left alone.
    open_form(page, daemon)
    fill_job(page, name)
    lose_the_next_answer(page)
    press(page, "Save")
    problem = page.locator("footer .problem")
    expect(problem).to_contain_text("may have been done")
    field(page, "Name").fill("taken")
    press(page, "Save")
    expect(problem).to_have_text("That name is taken. Choose another.")
    fill_job(page, name, "date")
    save(page)
    jobs = [(job["name"], job["exec"]) for job in daemon.get("/jobs")]
    assert jobs == [("taken", "true"), (None, "true"), (name or None, "date")]


def test_a_save_that_never_arrived_is_sent_again(daemon, page):
    open_form(page, daemon)
    fill_job(page, "")
    page.route("**/jobs", lambda route: route.abort(), times=1)
    press(page, "Save")
    expect(page.locator("footer .problem")).to_contain_text("may have been done")
    daemon.add("date")
    save(page)
    assert [job["exec"] for job in daemon.get("/jobs")] == ["date", "true"]


def test_a_declared_secret_is_kept_whole_and_stays_secret_when_typed_over(daemon, page):
    env = {"KEPT": {"secret": "one"}, "TYPED": {"secret": "two"}}
    urls = [{"secret": "http://127.0.0.1:1/one"}, {"secret": "http://127.0.0.1:1/two"}]
    command = 'test "$KEPT $TYPED $NEW" = "one three four" && echo $KEPT $TYPED $NEW'
    job = daemon.add(command, name="a", env=env, notify=urls)
    writes = writes_of(page)
    open_form(page, daemon, "a")
    page.get_by_text("More settings").click()
    expect(field(page, "Value of the variable")).to_have_attribute("placeholder", KEPT)
    field(page, "Value of the variable").fill("three")
    press(page, "Add a variable")
    field(page, "Name of the variable").fill("NEW")
    field(page, "Value of the variable: where it comes from").select_option("Secret value")
    field(page, "Value of the variable").fill("four")
    page.get_by_label("Remove the receiver").first.click()
    save(page)
    assert writes[0] == {
        "env": {"TYPED": {"secret": "three"}, "NEW": {"secret": "four"}},
        "notify": [{"secret": "***2"}],
        "revision": job["revision"],
    }
    assert daemon.output(daemon.wait(daemon.fire(job))) == b"*** *** ***\n"


def test_a_calls_timeout_is_shown_and_is_saved_as_it_is_shown(daemon, page):
    job = daemon.add(None, name="a", http="http://127.0.0.1:1")
    writes = writes_of(page)
    open_form(page, daemon, "a")
    expect(field(page, "Timeout")).to_have_value("5m")
    field(page, "Project").fill("shop")
    save(page)
    assert writes == [{"project": "shop", "revision": job["revision"]}]
    press(page, "Edit a")
    field(page, "Task").select_option("Run a command")
    field(page, "Command").fill("date")
    save(page)
    assert daemon.get("/jobs/a")["timeout"] == 300


def test_refusals_speak_of_the_form_and_not_of_the_api(daemon, page):
    daemon.add(name="a", env={"OLD": "secret"})
    open_form(page, daemon, "a")
    page.get_by_text("More settings").click()
    for label, typed, words in (
        ("Timeout", "0", "Leave it empty for none"),
        ("First retry after", "soon", "The wait before a retry"),
        ("Shell", "'", "A shell is a program"),
        ("Ping URL", "nowhere", "A ping URL starts with"),
        ("Name of the variable", "RENAMED", "type its value again"),
        ("Follows", "nobody", "A job that it follows does not exist"),
        ("Cron expression", "", "Choose a schedule, or name a job under Follows"),
        ("Command", " ", "Give a command"),
        ("Name", "n" * 129, "up to 128 characters"),
        ("Project", "p" * 129, "up to 128 characters"),
        ("Group", "g" * 129, "up to 128 characters"),
        ("Nodes or labels", "n" * 129, "up to 128 characters"),
        ("Shards", "0", "a number from 1 to 1000"),
    ):
        before = field(page, label).input_value()
        field(page, label).fill(typed)
        press(page, "Save")
        expect(page.locator("footer .problem")).to_contain_text(words)
        field(page, label).fill(before)
    field(page, "Runs if they").select_option("Failed")
    press(page, "Save")
    expect(page.locator("footer .problem")).to_contain_text("“Runs if they” must be “Succeeded”")
    field(page, "Runs if they").select_option("Succeeded")
    field(page, "Name of the variable").fill("A=B")
    field(page, "Value of the variable").fill("new")
    press(page, "Save")
    expect(page.locator("footer .problem")).to_contain_text("name has no “=”")


@pytest.mark.parametrize(
    ("stored", "body", "choice", "method"),
    [
        ({"body": "text"}, "", "POST", "POST"),
        ({}, "text", "GET", "GET"),
        ({}, "text", "", "POST"),
        ({"method": "PUT"}, "", "", "GET"),
    ],
)
def test_the_method_is_saved_as_the_form_says(daemon, page, stored, body, choice, method):
    daemon.add(None, name="a", http={"url": "http://127.0.0.1:1"} | stored)
    writes = writes_of(page)
    open_form(page, daemon, "a")
    field(page, "Body").fill(body)
    field(page, "Sent as").select_option("Plain text")
    field(page, "Method").select_option(value=choice)
    save(page)
    call = daemon.get("/jobs/a")["http"]
    assert (call["method"], call["body"]) == (method, body or None)
    assert writes[0]["http"]["method"] == method


def test_the_page_sends_no_empty_filter(daemon, page):
    daemon.execute("true", name="a")
    for view in ("jobs?project=&search=&state=", "runs?job=&state=&project="):
        visit(page, daemon, view)
        expect(page.get_by_role("heading", level=1)).to_have_text(view[:4].title())
        expect(rows(page)).to_have_count(1)
    visit(page, daemon, "workflows/new")
    press(page, "Add existing")
    field(page, "Its name or id").fill(" ")
    press(page, "Add")
    expect(page.locator("footer .problem")).to_have_text("Give the job's name or id.")
