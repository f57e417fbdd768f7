"""Why: what became of any due time of any job, and who changed what.

What is written:
    recording.py turns the events of a transaction into changes, with actors.py and differences.py.
    downtimes.py notes when no daemon ran, and pruning.py keeps the changes within their bounds.
What is worked out when somebody asks:
    eras.py says what a job's schedule was at any time, and whether the job was paused.
    findings.py finds the due time, and its run or the cause why it has none.
    explaining.py puts that into words. It follows run_causes.py and gap_causes.py to the root.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minutely.core.service import Service


def plug(service: "Service") -> None:
    # The command line imports this package too, and should not have to load the daemon's code.
    from minutely.why import downtimes, explaining, pruning, recording, routes

    service.blueprints.append(routes.routes)
    service.explain_run = explaining.text_for_run
    service.explain_due = explaining.text_for_due
    downtimes.plug(service)
    recording.plug(service)
    pruning.plug(service)
