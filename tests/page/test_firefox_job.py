"""A job's form, its page and its output in Firefox."""

import pytest
from harness import until

from page import test_firefox

Keys = pytest.importorskip("marionette_driver.keys").Keys
firefox = test_firefox.firefox


def test_a_job_is_edited_explained_and_its_output_searched(daemon, firefox):
    job = daemon.add(
        "seq 100000; printenv WORD",
        name="a",
        cron="@at 2090-02-01T09:00:00Z",
        timezone="Europe/Berlin",
        env={"WORD": "kept"},
    )
    firefox.client.navigate(f"{daemon.url}/#/jobs/1")
    firefox.press("Edit a")
    assert firefox.find("//dialog//input[@type='time']").get_property("value") == "10:00"
    firefox.find("//summary").send_keys(Keys.ENTER)
    firefox.type("deadline", "1h30m")
    firefox.find("//input[@aria-label='Value of the variable']").send_keys("x", Keys.BACK_SPACE * 2)
    firefox.shows("Not hidden in output")
    firefox.press("Save")
    firefox.shows("deadline from none to 1h30m")
    assert daemon.get("/jobs/a")["next"] == job["next"]

    firefox.press("Run a")
    firefox.shows("100000\nkept")
    log = firefox.find("//pre[@role='log']")
    until(lambda: log.get_property("scrollTop") > 0)
    firefox.find("//input[@type='search']").send_keys("54321", Keys.ENTER)
    firefox.press("54321")
    assert firefox.find("//mark").text == "54321"
    assert firefox.find("//*[@id='offline']").text == ""
