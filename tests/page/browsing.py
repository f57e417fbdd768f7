"""What a user does on the page."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)


def visit(page, daemon, view=""):
    page.goto(f"{daemon.url}/#/{view}")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).last  # That of the topmost dialog.


def press(page, name):
    button(page, name).click()
    page.mouse.move(0, 0)  # Or the next press in this place would be half of a double click.


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.mouse.move(0, 0)


def field(page, label):
    return page.get_by_label(label, exact=True).last


def fill_job(page, name, command="true"):
    field(page, "Name").fill(name)
    field(page, "Command").fill(command)


def is_write(request):
    """To ask which values are masked takes a POST, but changes nothing."""
    return request.method != "GET" and not request.url.endswith("/masking")


def open_form(page, daemon, name=None):
    visit(page, daemon)
    press(page, f"Edit {name}" if name else "New job")
    expect(page.get_by_role("dialog")).to_be_visible()


def save(page):
    """Press Save, and wait until it has worked."""
    with page.expect_response(lambda response: is_write(response.request) and response.ok):
        press(page, "Save")
    expect(page.locator("#toast")).to_have_text("Saved")
    expect(page.locator("dialog")).to_have_count(0)
    expect(page.get_by_text("not saved")).to_have_count(0)


def step(page, name):
    return page.locator(".box").filter(has=page.get_by_text(name, exact=True))


def add_step(page, name, command="true"):
    press(page, "Add job")
    fill_job(page, name, command)
    press(page, "Done")


def rows(page):
    return page.locator("tbody tr")


def centre(locator):
    box = locator.bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def writes_of(page):
    """A list that gains the body of each write that the page sends."""
    bodies = []
    page.on("request", lambda request: is_write(request) and bodies.append(request.post_data_json))
    return bodies


def lose_the_next_answer(page):
    """The daemon carries out the next write to /jobs, but the page never hears of it."""
    page.route("**/jobs", lambda route: (route.fetch(), route.abort()), times=1)
