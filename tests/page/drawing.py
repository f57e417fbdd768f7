"""What a user does in the drawing of a workflow."""

from page.browsing import expect, press, step


def save_changes(page, answer="Save the changes"):
    """Save an edit that changes what runs, and wait until that has worked."""
    press(page, "Save")
    with page.expect_response(lambda response: response.request.method != "GET" and response.ok):
        press(page, answer)
    expect(page.locator("#toast")).to_have_text("Saved")
    expect(page.get_by_text("not saved")).to_have_count(0)


def delete_job(page, name):
    step(page, name).click()
    press(page, "Delete this job")


def effects(page):
    """What the page says that a save would change."""
    return page.locator(".effects li")


def swipe(phone, start, end):
    screen = phone.context.new_cdp_session(phone)
    middle = {axis: (start[axis] + end[axis]) / 2 for axis in "xy"}
    touches = [("touchStart", [start]), ("touchMove", [middle]), ("touchMove", [end])]
    for kind, points in [*touches, ("touchEnd", [])]:
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        # Any faster would be a fling, and the next tap would only stop that.
        phone.wait_for_timeout(200)
