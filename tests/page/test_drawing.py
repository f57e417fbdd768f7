"""Undo in the drawing, and the edits that change what runs."""

import pytest

from page.browsing import add_step, button, centre, expect, field, follow, press, step, visit
from page.drawing import delete_job, effects, save_changes, swipe


def add_chain(daemon):
    daemon.add(name="extract", cron="0 2 1 1 *")
    daemon.add(name="load", after=["extract"])
    daemon.add(name="mail", after=["load"])


def what_runs(daemon):
    """For each pair of values of x and y, the jobs that run."""
    found = {}
    for x, y in ((0, 0), (0, 1), (1, 0), (1, 1)):
        states = daemon.states(daemon.fire("top", x=x, y=y))
        assert "failed" not in states.values()
        found[x, y] = {name for name, state in states.items() if state == "succeeded"}
    return found


@pytest.mark.parametrize(
    "conditions",
    [
        {"gone": "x > 0", "beside": "else", "below": "y > 0", "other": "else"},
        {"gone": "else", "beside": "${x} > 0 || false", "below": "y", "other": None},
        {"gone": None, "beside": "x > 0", "below": "y > 0", "other": "else"},
    ],
)
def test_deleting_a_job_leaves_every_other_branch_as_it_was(daemon, page, conditions):
    daemon.add(name="top")
    for name, when in conditions.items():
        parent = "top" if name in ("gone", "beside") else "gone"
        daemon.add(name=name, after=[parent], when=when)
    before = what_runs(daemon)
    visit(page, daemon, "workflows/1")
    delete_job(page, "gone")
    expect(effects(page).filter(has_text="below will run after a success of top")).to_be_visible()
    save_changes(page, "Delete and save")
    assert what_runs(daemon) == {values: names - {"gone"} for values, names in before.items()}


def test_removing_an_only_edge_says_what_stops_before_it_is_saved(daemon, page):
    add_chain(daemon)
    visit(page, daemon, "workflows/1")
    press(page, "The edge from extract to load")
    press(page, "Remove the edge")
    said = [
        "load will run only by hand. Until now it ran after a success of extract.",
        "No schedule will start load and mail any more.",
    ]
    expect(effects(page)).to_have_text(said)
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(said)
    press(page, "Go back")
    assert daemon.get("/jobs/load")["after"] == ["extract"]
    save_changes(page)
    assert daemon.get("/jobs/load")["cron"] == "@manual"


def test_every_kind_of_edit_is_undone_and_redone(daemon, page):
    add_chain(daemon)
    visit(page, daemon, "workflows/1")
    expect(button(page, "Undo")).to_be_disabled()
    boxes = page.locator(".box")
    drawn = [boxes.all_inner_texts()]

    def note():
        expect(page.locator("dialog")).to_have_count(0)
        drawn.append(boxes.all_inner_texts())

    add_step(page, "fetch")
    note()
    step(page, "fetch").drag_to(step(page, "extract"))
    note()
    step(page, "mail").click()
    field(page, "Name").fill("send")
    page.keyboard.press("Control+z")  # In a form, the keys undo typing and leave the drawing alone.
    field(page, "Name").fill("send")
    press(page, "Done")
    note()
    delete_job(page, "load")
    note()
    assert len({tuple(texts) for texts in drawn}) == 5
    for texts in reversed(drawn[:-1]):
        page.keyboard.press("Control+z")
        expect(boxes).to_have_text(texts, use_inner_text=True)
    expect(page.get_by_text("not saved")).to_have_count(0)
    page.keyboard.press("Control+Shift+z")
    press(page, "Redo")
    press(page, "Redo")
    press(page, "Undo")
    expect(boxes).to_have_text(drawn[2], use_inner_text=True)
    save_changes(page)
    expect(button(page, "Undo")).to_be_disabled()
    assert [(job["name"], job["after"]) for job in daemon.get("/jobs")] == [
        ("extract", ["fetch"]),
        ("load", ["extract"]),
        ("mail", ["load"]),
        ("fetch", []),
    ]


def test_a_period_is_set_on_an_edge_and_put_into_words(daemon, page):
    add_chain(daemon)
    visit(page, daemon, "workflows/1")
    press(page, "The edge from load to mail")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("mail waits for the run of load in the same flow.")
    field(page, "Period").select_option("last month")
    expect(dialog).to_contain_text("Each run of mail waits for all firings of load in the month")
    press(page, "Done")
    expect(step(page, "mail")).to_contain_text("last month of load")
    expect(effects(page)).to_contain_text("mail will run after all firings of load in the month")
    step(page, "load").click()
    field(page, "Name").fill("fill")
    press(page, "Done")
    save_changes(page)
    assert daemon.get("/jobs/mail")["period"] == {"fill": "last_month"}
    press(page, "The edge from fill to mail")
    field(page, "Period").select_option("Not set")
    press(page, "Done")
    save_changes(page)
    assert daemon.get("/jobs/mail")["period"] is None


def test_the_dates_of_a_schedule_move_with_it(daemon, page):
    dates = {"starts": "2020-01-01", "except": ["2030-12-24"]}
    daemon.add(name="old", cron="@yearly", **dates)
    visit(page, daemon, "workflows/1")
    add_step(page, "new")
    step(page, "new").drag_to(step(page, "old"))
    save_changes(page)
    assert {name: daemon.get("/jobs/new")[name] for name in dates} == dates


def test_a_finger_on_a_box_scrolls_and_adds_no_edge(daemon, phone):
    daemon.add(name="top")
    for number in range(12):
        daemon.add(name=f"job-{number}", after=["top"])
    visit(phone, daemon, "workflows/1")
    field(phone, "Go to a job").select_option("job-5")
    graph = phone.locator(".graph")
    graph.scroll_into_view_if_needed()
    before = graph.evaluate("graph => graph.scrollTop")
    swipe(phone, centre(step(phone, "job-6")), centre(step(phone, "job-5")))
    assert graph.evaluate("graph => graph.scrollTop") > before
    expect(phone.get_by_text("not saved")).to_have_count(0)


def test_going_back_closes_the_editor(daemon, page):
    add_chain(daemon)
    visit(page, daemon, "workflows")
    follow(page, "extract")
    step(page, "load").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Workflows")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_caption_tells_a_run_by_hand_from_a_condition(daemon, page):
    daemon.add(name="a", when="1 > 0")
    visit(page, daemon, "workflows/1")
    expect(step(page, "a").locator(".hint")).to_have_text("by hand, if 1 > 0")
