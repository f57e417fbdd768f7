"""APScheduler is the daemon's only clock."""

import threading
import time

from harness import until


def test_with_apscheduler_stopped_nothing_fires_and_no_periodic_work_starts(lite):
    worked = threading.Event()
    lite.service.every(0.05, worked.set)
    lite.add("touch fired", cron="* * * * *")
    lite.tick()
    assert worked.wait(10)

    lite.service.apscheduler.pause()
    time.sleep(0.3)  # Whatever was woken before the pause comes to its end.
    worked.clear()
    lite.now += 60
    assert not worked.wait(2.5)
    assert lite.runs() == []

    lite.service.apscheduler.resume()
    until((lite.folder / "fired").exists)
    assert worked.wait(10)


def test_a_jobs_schedule_is_registered_as_a_trigger(lite):
    lite.add(cron="30 2 * * *")
    lite.tick()
    (job,) = lite.service.apscheduler.get_jobs("default")
    assert job.trigger.schedule.after(lite.now) == lite.now - 30 + 2.5 * 3600
