"""The main paths in Debian's Firefox, which Mozilla's own client drives."""

import shutil
import subprocess

import pytest
from harness import free_port, until

marionette = pytest.importorskip("marionette_driver.marionette")


class Firefox:
    def __init__(self, client):
        self.client = client

    def find(self, xpath):
        return until(lambda: self.client.find_elements("xpath", xpath))[-1]

    def click(self, xpath):
        self.find(xpath).click()
        # Without this move, the next click here would be half of a double click.
        self.mouse().pointer_move(0, 0).perform()

    def press(self, name):
        self.click(f"//button[.='{name}' or @aria-label='{name}'][not(@aria-disabled)]")

    def type(self, name, text):
        (element := self.find(f"//dialog//*[@name='{name}']")).clear()
        element.send_keys(text)

    def mouse(self):
        return self.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})

    def shows(self, text):
        return until(lambda: text in self.find("//body").text)


@pytest.fixture
def firefox(tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    (profile := tmp_path / "firefox").mkdir()
    (profile / "user.js").write_text(f'user_pref("marionette.port", {(port := free_port())});')
    process = subprocess.Popen([program, "--headless", "--marionette", "--profile", profile])
    try:
        client = marionette.Marionette(port=port)
        client.start_session()
        yield Firefox(client)
    finally:
        process.terminate()
        process.wait()


def test_a_job_is_made_joined_run_and_seen_in_every_view(daemon, firefox):
    firefox.client.navigate(daemon.url)
    firefox.press("Add the first job")
    firefox.type("name", "first")
    firefox.type("exec", "echo hello from $0")
    firefox.click("//option[.='Every week']")
    firefox.click("//label[.='Fri']/input")
    firefox.type("timezone", "berlin")
    firefox.press("Save")
    firefox.shows("Europe/Berlin")
    assert daemon.get("/jobs/first")["cron"] == "0 9 * * 5"

    firefox.client.navigate(f"{daemon.url}/#/workflows/1")
    firefox.press("Add job")
    firefox.type("name", "second")
    firefox.type("exec", "exit 3")
    firefox.press("Done")
    first, second = (firefox.find(f"//button[strong='{name}']") for name in ("first", "second"))
    drag = (
        firefox.mouse()
        .pointer_move(0, 0, origin=first)
        .pointer_down()
        .pointer_move(0, 0, origin=second)
    )
    drag.pointer_up().perform()
    firefox.press("Save")
    firefox.press("Run")
    firefox.shows("What went wrong")
    firefox.click("//a[.='Workflow']")
    firefox.click("//*[@role='gridcell'][contains(@aria-label, ': failed')]")
    firefox.click("//a[.='Open the flow']")
    firefox.click("//a[strong='first']")
    firefox.shows("hello from")
    for tab, text in {
        "Workflows": "Last 7 days",
        "All flows": "Flow 1",
        "Runs": "Run 2",
        "Timeline": "second",
        "Statistics": "no project",
        "Nodes": "leader",
    }.items():
        firefox.click(f"//a[.='{tab}']")
        firefox.shows(text)
        assert firefox.find("//*[@id='offline']").text == ""
