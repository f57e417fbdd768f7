"""Saving a workflow while a colleague edits it, or while calls fail."""

from page.browsing import (
    add_step,
    centre,
    expect,
    field,
    lose_the_next_answer,
    press,
    save,
    step,
    visit,
    writes_of,
)
from page.drawing import save_changes


def alert(page):
    return page.locator("main").get_by_role("alert")


def jobs_of(daemon):
    return {job["name"]: job for job in daemon.get("/jobs")}


def edit_step(page, name, label, text):
    step(page, name).click()
    field(page, label).fill(text)
    press(page, "Done")


def delete_step(page, name):
    step(page, name).click()
    press(page, "Delete this job")


def delete_and_save(page):
    press(page, "Save")
    press(page, "Delete and save")


def put_first(page, new, old):
    add_step(page, new)
    step(page, new).drag_to(step(page, old))


def refuse(route):
    route.fulfill(status=503, json={"code": "unavailable"})


def test_a_moved_schedule_follows_a_colleagues_edit(daemon, page):
    daemon.add(name="old", cron="0 2 1 1 *")
    visit(page, daemon, "workflows/1")
    put_first(page, "middle", "old")
    put_first(page, "new", "middle")
    theirs = {"cron": "0 5 1 1 *", "timezone": "Asia/Tokyo", "paused": True}
    daemon.ok("PATCH", "/jobs/old", theirs)
    press(page, "Save")
    press(page, "Save the changes")
    expect(alert(page)).to_contain_text("Someone else has changed old")
    expect(step(page, "new")).to_contain_text("paused, 0 5 1 1 *")
    expect(alert(page)).not_to_contain_text("yours would win")
    save_changes(page)
    jobs = jobs_of(daemon)
    assert {name: jobs["new"][name] for name in theirs} == theirs
    assert [(jobs[name]["cron"], jobs[name]["paused"]) for name in ("middle", "old")] == [
        (None, False)
    ] * 2


def test_a_moved_schedule_that_both_have_edited_is_a_clash(daemon, page):
    daemon.add(name="old", cron="0 2 1 1 *")
    visit(page, daemon, "workflows/1")
    put_first(page, "new", "old")
    edit_step(page, "new", "Cron expression", "0 3 1 1 *")
    daemon.ok("PATCH", "/jobs/old", {"cron": "0 5 1 1 *", "jitter": 60})
    press(page, "Save")
    press(page, "Save the changes")
    expect(alert(page)).to_contain_text("You changed cron too, and yours would win")
    save_changes(page)
    new = daemon.get("/jobs/new")
    assert (new["cron"], new["jitter"]) == ("0 3 1 1 *", 60)


def test_the_schedule_of_a_deleted_step_follows_a_colleagues_edit(daemon, page):
    daemon.add(name="first", cron="0 2 1 1 *")
    daemon.add(name="second", after=["first"])
    visit(page, daemon, "workflows/1")
    delete_step(page, "first")
    daemon.ok("PATCH", "/jobs/first", {"cron": "0 5 1 1 *"})
    delete_and_save(page)
    expect(alert(page)).to_contain_text("Someone else has changed first (cron)")
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert [(job["name"], job["cron"]) for job in daemon.get("/jobs")] == [("second", "0 5 1 1 *")]


def test_saving_again_after_a_lost_answer_goes_on_from_the_steps_that_were_made(daemon, page):
    visit(page, daemon, "workflows/new")
    for name in ("backup", "upload", "spare"):
        add_step(page, name)
    step(page, "backup").drag_to(step(page, "upload"))
    lose_the_next_answer(page)
    press(page, "Save")
    expect(alert(page)).to_contain_text("may have been done")
    edit_step(page, "upload", "Command", "date")
    delete_step(page, "spare")
    save(page)
    jobs = [(job["id"], job["name"], job["exec"], job["after"]) for job in daemon.get("/jobs")]
    assert jobs == [(1, "backup", "true", []), (2, "upload", "date", ["backup"])]


def test_edits_and_deletions_are_one_call_that_can_be_repeated(daemon, page):
    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    writes = writes_of(page)
    visit(page, daemon, "workflows/1")
    edit_step(page, "top", "Name", "renamed")
    delete_step(page, "spare")
    page.route("**/jobs", refuse, times=1)
    delete_and_save(page)
    expect(alert(page)).to_contain_text("cannot use its database")
    assert list(jobs_of(daemon)) == ["top", "spare"]
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert list(jobs_of(daemon)) == ["renamed"]
    assert len(writes) == 2 and writes[0] == writes[1]


def test_a_save_is_not_called_a_failure_because_the_reading_after_it_fails(daemon, page):
    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    visit(page, daemon, "workflows/1")
    delete_step(page, "spare")
    page.route("**/jobs?*", lambda lookup: lookup.abort())
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert list(jobs_of(daemon)) == ["top"]


def test_a_step_that_a_colleague_has_deleted_too_does_not_stop_the_save(daemon, page):
    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    visit(page, daemon, "workflows/1")
    delete_step(page, "spare")
    daemon.ok("DELETE", "/jobs/spare")
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert list(jobs_of(daemon)) == ["top"]


def test_a_colleagues_new_follower_of_a_deleted_step_moves_up(daemon, page):
    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    visit(page, daemon, "workflows/1")
    delete_step(page, "spare")
    daemon.add(name="theirs", after=["spare"])
    delete_and_save(page)
    expect(alert(page)).to_contain_text("Another job has come to follow")
    expect(page.get_by_label("The edge from top to theirs")).to_be_visible()
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert [(job["name"], job["after"]) for job in daemon.get("/jobs")] == [
        ("top", []),
        ("theirs", ["top"]),
    ]


def test_a_save_is_not_called_a_failure_because_a_colleague_deleted_another_step(daemon, page):
    daemon.add(name="top")
    daemon.add(name="gone", after=["top"])
    visit(page, daemon, "workflows/1")
    edit_step(page, "top", "Project", "shop")
    daemon.ok("DELETE", "/jobs/gone")
    save(page)
    expect(page.locator(".box strong")).to_have_text(["top"])
    assert daemon.get("/jobs/top")["project"] == "shop"


def test_no_step_can_be_edited_while_a_slow_save_would_overwrite_it(daemon, page):
    daemon.add(name="top")
    visit(page, daemon, "workflows/1")
    edit_step(page, "top", "Project", "shop")
    held = []
    page.route("**/jobs", lambda route: held.append(route), times=1)
    with page.expect_request("**/jobs"):
        press(page, "Save")
    page.mouse.click(**centre(step(page, "top")))
    expect(step(page, "top")).not_to_be_focused()
    held[0].continue_()
    expect(page.locator("#toast")).to_have_text("Saved")
    expect(page.locator("dialog")).to_have_count(0)
    edit_step(page, "top", "Project", "later")
    save(page)
    assert daemon.get("/jobs/top")["project"] == "later"


def test_a_lost_save_with_a_deletion_can_be_repeated(daemon, page):
    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    visit(page, daemon, "workflows/1")
    edit_step(page, "top", "Project", "shop")
    delete_step(page, "spare")
    lose_the_next_answer(page)
    delete_and_save(page)
    expect(alert(page)).to_contain_text("may have been done")
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert [(job["name"], job["project"]) for job in daemon.get("/jobs")] == [("top", "shop")]
