"""The job form's settings, and that no edit does more than it says."""

import datetime

import pytest
from harness import until

from page.browsing import (
    expect,
    field,
    fill_job,
    follow,
    open_form,
    press,
    save,
    visit,
    writes_of,
)


def open_all_settings(page, daemon, name=None):
    open_form(page, daemon, name)
    page.get_by_text("More settings").click()


def problem(page):
    return page.locator("footer .problem")


def test_dates_limits_and_statuses_are_saved_and_reopen_as_they_were_typed(daemon, page):
    typed = {
        "Starts": "2090-03-01",
        "Ends": "2090-03-06",
        "Except on": "2090-03-02, 2090-03-04/2090-03-05",
        "Timeout": "1h30m",
        "Deadline": "1d2h",
        "Max delay": "10m",
        "First retry after": "0.5s",
        "Also a success": "1, 24",
        "No retry after": "2",
        "Output limit": "20MB",
    }
    open_form(page, daemon)
    fill_job(page, "a")
    for label in typed:
        expect(field(page, label)).to_be_hidden()
    page.get_by_text("More settings").click()
    for label, text in typed.items():
        field(page, label).fill(text)
    expect(page.locator("#preview li")).to_contain_text(["1 Mar", "3 Mar", "6 Mar"])
    expect(page.locator("#preview li")).to_have_count(3)
    save(page)
    expected = {
        "except": ["2090-03-02", "2090-03-04/2090-03-05"],
        "timeout": 5400,
        "deadline": 93600,
        "max_delay": 600,
        "retry_delay": 0.5,
        "success": [1, 24],
        "no_retry": [2],
        "output_limit": 20_000_000,
    }
    job = daemon.get("/jobs/a")
    assert {name: job[name] for name in expected} == expected
    press(page, "Edit a")
    for label, text in typed.items():
        expect(field(page, label)).to_have_value(text)
    page.get_by_text("More settings").click()
    for label in ("Starts", "Except on", "Deadline", "Also a success", "Output limit"):
        field(page, label).fill("soon")
        press(page, "Save")
        expect(field(page, label)).to_be_focused()
        field(page, label).fill(typed[label])


def test_no_key_damages_a_stored_secret(daemon, page):
    env = {"PLAIN": "one", "MARKED": {"secret": "two"}}
    url = "http://127.0.0.1:1/"
    job = daemon.add('test "$PLAIN $MARKED" = "one two"', name="a", env=env, ping=url, notify=[url])
    writes = writes_of(page)
    open_all_settings(page, daemon, "a")
    boxes = page.get_by_placeholder("*** (kept)")
    expect(boxes).to_have_count(4)
    for box in boxes.all():
        for key in ("End", "Backspace", "x", "Backspace", "Delete"):
            box.press(key)
    save(page)
    assert writes == [{"revision": job["revision"]}]
    assert daemon.wait(daemon.fire(job))["state"] == "succeeded"
    open_all_settings(page, daemon, "a")
    press(page, "Remove the Ping URL")
    save(page)
    assert daemon.get("/jobs/a")["ping"] is None


def test_the_form_says_what_output_hides_and_a_stored_value_can_be_made_secret(daemon, page):
    env = {"API_TOKEN": "canary", "DB": "postgres://me:hunter2@db", "WORD": "plain"}
    job = daemon.add("echo $API_TOKEN $DB $WORD", name="a", env=env)
    open_all_settings(page, daemon, "a")
    field(page, "Value of the variable").scroll_into_view_if_needed()
    notes = page.locator(".masking")
    expect(notes).to_contain_text(["Hidden in", "The password in it is hidden", "Not hidden"])
    origin = field(page, "Value of the variable: where it comes from")
    origin.select_option("Secret value")
    expect(notes.last).to_have_text("Hidden in output.")
    save(page)
    assert daemon.output(daemon.wait(daemon.fire(job))) == b"*** postgres://me:***@db ***\n"
    open_all_settings(page, daemon, "a")
    for choice, words in (("Value", "Type the value again"), ("From file", "Type the path")):
        origin.select_option(choice)
        press(page, "Save")
        expect(problem(page)).to_contain_text(words)


def test_a_change_of_task_asks_before_it_deletes_settings(daemon, page):
    job = daemon.add(name="a", env={"WORD": "kept"}, cwd="/tmp")
    loss = "the variable WORD and the setting “Working folder”, which saving deletes"
    open_form(page, daemon, "a")
    field(page, "Task").select_option("Call a URL")
    expect(page.locator("dialog .notice")).to_contain_text(loss)
    field(page, "URL").fill("http://127.0.0.1:1/")
    press(page, "Save")
    press(page, "Go back")
    expect(field(page, "URL")).to_have_value("http://127.0.0.1:1/")
    assert daemon.get("/jobs/a") == job
    press(page, "Save")
    press(page, "Delete and go on")
    expect(page.locator("dialog")).to_have_count(0)
    assert daemon.get("/jobs/a")["env"] == {}


@pytest.mark.parametrize("time", ["09:00:00Z", "04:00:00-05:00", "10:00"])
def test_a_new_date_keeps_the_time_of_day(daemon, page, time):
    daemon.add(name="a", cron=f"@at 2090-02-01T{time}", timezone="Europe/Berlin")
    open_form(page, daemon, "a")
    expect(field(page, "At")).to_have_value("10:00")
    field(page, "On").fill("2090-02-02")
    save(page)
    assert daemon.get("/jobs/a")["next"] == "2090-02-02T10:00:00+01:00"


def test_a_time_that_has_passed_is_refused_unless_it_is_the_stored_one(daemon, page):
    open_form(page, daemon)
    fill_job(page, "a")
    field(page, "Repeat").select_option("once")
    field(page, "On").fill("2020-01-01")
    press(page, "Save")
    expect(problem(page)).to_contain_text("That time has passed")
    assert daemon.get("/jobs") == []
    field(page, "Cron expression").fill("@in 1s")
    save(page)
    until(daemon.runs)
    open_form(page, daemon, "a")
    field(page, "Project").fill("shop")
    save(page)
    assert len(daemon.runs()) == 1


def test_the_picker_has_weekdays_and_minutes_from_now_and_ticks_no_day_itself(daemon, page):
    open_form(page, daemon)
    fill_job(page, "a")
    for kind in ("weekly", "monthly"):
        field(page, "Repeat").select_option(kind)
        expect(page.locator("#preview")).to_have_text("Choose the days.")
        expect(page.locator(".ticks :checked")).to_have_count(0)
    field(page, "Repeat").select_option("weekdays")
    expect(field(page, "Cron expression")).to_have_value("0 9 * * 1-5")
    field(page, "Repeat").select_option("Once, in some minutes")
    field(page, "Minutes from now").fill("90")
    save(page)
    start = datetime.datetime.fromisoformat(daemon.get("/jobs/a")["next"])
    wait = start - datetime.datetime.now(datetime.UTC)
    assert 88 * 60 < wait.total_seconds() <= 90 * 60 + 1


def test_a_refusal_goes_when_the_form_is_corrected(daemon, page):
    open_form(page, daemon)
    fill_job(page, "a")
    field(page, "Cron expression").fill("61 * * * *")
    press(page, "Save")
    expect(problem(page)).to_be_visible()
    field(page, "Repeat").select_option("daily")
    expect(page.locator("dialog .problem:visible, [aria-invalid]")).to_have_count(0)


def test_going_back_closes_the_form_and_asks_if_it_was_edited(daemon, page):
    daemon.add(name="a")
    visit(page, daemon)
    follow(page, "a")
    press(page, "Edit a")
    expect(page.get_by_role("dialog")).to_be_visible()
    field(page, "Project").fill("typed")
    page.go_back()
    press(page, "Go back")
    expect(field(page, "Project")).to_have_value("typed")
    page.wait_for_url("**/jobs/1")
    page.go_back()
    press(page, "Discard")
    expect(page.locator("h1")).to_have_text("Jobs")
    expect(page.locator("dialog")).to_have_count(0)
    follow(page, "a")
    expect(page.locator("h1")).to_have_text("a")
    press(page, "Edit a")
    expect(page.locator("dialog")).to_have_count(1)
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)


def test_a_body_is_sent_as_the_form_says(daemon, page):
    daemon.add(None, name="a", http="http://127.0.0.1:1")
    for typed, kind, stored in (("{}", "JSON", {}), ("[]", "JSON", []), ("{}", "Plain text", "{}")):
        open_form(page, daemon, "a")
        field(page, "Body").fill(typed)
        field(page, "Sent as").select_option(kind)
        save(page)
        assert daemon.get("/jobs/a")["http"]["body"] == stored
    press(page, "Edit a")
    expect(field(page, "Sent as")).to_have_value("text")
    field(page, "Sent as").select_option("JSON")
    field(page, "Body").fill("hello")
    press(page, "Save")
    expect(problem(page)).to_contain_text("The body is not JSON")


def test_an_edit_whose_answer_was_lost_is_no_conflict(daemon, page):
    daemon.add(name="a", project="old")
    open_form(page, daemon, "a")
    field(page, "Project").fill("new")
    field(page, "Command").fill("date")
    page.route("**/jobs/1", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Save")
    expect(problem(page)).to_contain_text("It is safe to try again")
    field(page, "Project").fill("old")
    press(page, "Save")
    expect(page.locator("dialog")).to_have_count(0)
    job = daemon.get("/jobs/a")
    assert (job["project"], job["exec"]) == ("old", "date")


def test_the_whole_form_fits_a_phone(daemon, phone):
    daemon.add(name="a", env={"A_LONG_NAME_OF_A_VARIABLE": "x"}, notify=["http://127.0.0.1:1"])
    open_all_settings(phone, daemon, "a")
    for task in ("Run a command", "Call a URL"):
        field(phone, "Task").select_option(task)
        assert phone.locator("dialog").evaluate("form => form.scrollWidth <= form.clientWidth")
