"""Saving a workflow while a colleague edits it, or while calls fail."""

from page.browsing import add_step, centre, expect, field, press, save, step, visit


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
    press(page, "Delete this step")


def delete_and_save(page):
    press(page, "Save")
    press(page, "Delete and save")


def put_first(page, new, old):
    add_step(page, new)
    step(page, new).drag_to(step(page, old))


def on_deletion(page, handle):
    """`handle` gets each DELETE in place of the daemon, until `page.unroute_all()`."""
    page.route(
        "**/jobs",
        lambda route: handle(route) if route.request.method == "DELETE" else route.fallback(),
    )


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
    expect(alert(page)).to_contain_text("Someone else has changed old")
    expect(step(page, "new")).to_contain_text("paused, 0 5 1 1 *")
    expect(alert(page)).not_to_contain_text("yours would win")
    save(page)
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
    expect(alert(page)).to_contain_text("You changed cron too, and yours would win")
    save(page)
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


def test_a_new_step_that_a_lost_save_made_is_not_called_taken(daemon, page):
    visit(page, daemon, "workflows/new")
    add_step(page, "backup")
    page.route("**/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Save")
    expect(alert(page)).to_contain_text("may have been done")
    press(page, "Save")
    expect(alert(page)).to_contain_text("backup exists now, so your earlier save probably worked")
    expect(alert(page)).not_to_contain_text("Nothing was saved")
    assert list(jobs_of(daemon)) == ["backup"]


def test_a_failed_deletion_says_what_was_saved_and_can_be_repeated(daemon, page):
    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    visit(page, daemon, "workflows/1")
    edit_step(page, "top", "Name", "renamed")
    delete_step(page, "spare")
    on_deletion(page, refuse)
    delete_and_save(page)
    expect(alert(page)).to_contain_text(
        "Your other changes are saved. Not deleted, and still able to run: spare."
    )
    assert list(jobs_of(daemon)) == ["renamed", "spare"]
    page.unroute_all()
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert list(jobs_of(daemon)) == ["renamed"]


def test_a_deletion_whose_answer_is_lost_is_looked_up(daemon, page):
    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    visit(page, daemon, "workflows/1")
    delete_step(page, "spare")
    on_deletion(page, lambda route: (route.fetch(), route.abort()))
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert list(jobs_of(daemon)) == ["top"]


def test_a_deletion_that_cannot_be_looked_up_is_called_uncertain(daemon, page):
    def break_the_connection(route):
        page.route("**/jobs?*", lambda lookup: lookup.abort())
        route.abort()

    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    visit(page, daemon, "workflows/1")
    delete_step(page, "spare")
    on_deletion(page, break_the_connection)
    delete_and_save(page)
    expect(alert(page)).to_contain_text("Perhaps not deleted: spare.")
    expect(alert(page)).not_to_contain_text("changes are saved")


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


def test_a_lost_save_says_that_it_deleted_nothing(daemon, page):
    daemon.add(name="top")
    daemon.add(name="spare", after=["top"])
    visit(page, daemon, "workflows/1")
    edit_step(page, "top", "Project", "shop")
    delete_step(page, "spare")
    page.route("**/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    delete_and_save(page)
    expect(alert(page)).to_contain_text("Not deleted: spare.")
    delete_and_save(page)
    expect(page.locator("#toast")).to_have_text("Saved")
    assert [(job["name"], job["project"]) for job in daemon.get("/jobs")] == [("top", "shop")]
