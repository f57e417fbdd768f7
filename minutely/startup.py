"""A daemon's first steps as the scheduler."""

from collections.abc import Callable

from minutely import crontab, crontabfile, firing, supervision
from minutely.command import Command
from minutely.membership import Member
from minutely.rows import Job


def join(member: Member, wake_scheduler: Callable[[], None]) -> list[Command]:
    """Take over from the daemon before. Returns the commands that outlived it."""
    settings, store = member.settings, member.store
    file = settings.crontab and crontabfile.CrontabFile(settings.crontab, settings, store)
    if file:
        file.load()
    with store.write() as db:
        survivors = supervision.adopt_survivors(db, member.node, member.join(db))
        supervision.release_orphans(db)
        if not file and not store.is_shared:
            crontab.forget_file(db)
        firing.settle(db, settings.notify)
        at_boot = db.find(Job, "WHERE at_boot = 1 AND deleted IS NULL")
        firsts = [firing.new_flow(db, job, int(db.now), "reboot") for job in at_boot if not job.spec.paused]
        for run in firsts:
            run.pin = member.node.name
        firing.admit(db, firsts)
        firing.settle(db, settings.notify)
    member.start_heartbeat()
    if file:
        file.watch(wake_scheduler)
    return survivors
