"""One try to deliver one alert or ping."""

from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from minutely import log
from minutely.core import secrets
from minutely.errors import Refusal
from minutely.http.outgoing import Client, Response, explain
from minutely.http.signing import Signer
from minutely.monitor import decisions, formats, through_apprise
from minutely.monitor.decisions import Result
from minutely.monitor.rows import Alert

TIMEOUT_SECONDS = 10


class Outcome(NamedTuple):
    result: Result
    problem: str  # This is for the log, so it never holds the receiver's URL.
    retry_after: float = 0

    def retry_delay(self, alert: Alert, age_seconds: float) -> float | None:
        """Return the seconds until the alert's next try. `alert.tries` does not count this one."""
        tries = alert.tries + 1
        return decisions.retry_delay(
            self.result, tries, age_seconds, alert.is_ping, self.retry_after
        )


def send(alert: Alert, signer: Signer) -> Outcome:
    """Try once. This raises nothing: whatever goes wrong is in the outcome."""
    try:
        url = secrets.read_file(alert.url).strip() if alert.is_file else alert.url
        if alert.is_ping or formats.is_web_url(url):
            return _post(url, alert, signer)
        return Outcome(through_apprise.send(url, alert), "Apprise could not send it")
    except Refusal as refusal:
        return Outcome(Result.FAILED, str(refusal))
    except Exception as error:
        return Outcome(Result.FAILED, explain(error))


def log_failure(alert: Alert, outcome: Outcome, will_retry: bool) -> None:
    job = alert.body["job"]
    start = f"job={job} cannot deliver its" if job else "cannot deliver the"
    end = "will try again" if will_retry else "giving up"
    log.info(
        f"{start} {alert.body['event']} alert: {outcome.problem}; {end}", "undelivered", job=job
    )


def _post(url: str, alert: Alert, signer: Signer) -> Outcome:
    request = formats.request_for(url, alert.body)
    if not alert.is_ping:
        request = signer.sign(request, alert.message_id)
    with closing(Client()) as client:
        response = client.fetch(request, TIMEOUT_SECONDS)
    result = decisions.result_of_status(response.status)
    return Outcome(result, _describe(response), response.retry_after)


def _describe(response: Response) -> str:
    """Name only the server of a redirect, since the path of a webhook is its secret."""
    if not response.location:
        return response.describe()
    target = urlsplit(response.location)
    return response._replace(location=f"{target.scheme}://{target.netloc}").describe()
