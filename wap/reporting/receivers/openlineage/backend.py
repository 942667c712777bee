"""Posts events. It takes the client's transport alone, as the whole client would obey other tools' settings."""

from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

import requests
from openlineage.client.event_v2 import InputDataset, OutputDataset, Run, RunEvent
from openlineage.client.transport.http import ApiKeyTokenProvider, HttpConfig, HttpTransport

from wap.core.errors import ServiceError, UsageError
from wap.reporting.receivers.delivery import CONTENT_REFUSALS, TIMEOUT_SECONDS, Refused, send_or_shorten

_ENDPOINT = "api/v1/lineage"


def post(events: Sequence[RunEvent], url: str, api_key: str | None) -> None:
    with requests.Session() as session:
        session.max_redirects = 0  # a redirected POST becomes a GET, which would pass for a delivery
        # No retries here: an event that fails stays in the ledger, and is sent later.
        config = HttpConfig(_base(url), _ENDPOINT, TIMEOUT_SECONDS, session=session, retry={"total": 0})
        if api_key:
            config.auth = ApiKeyTokenProvider({"api_key": api_key.strip()})
        try:
            emit, refusals = partial(_emit, HttpTransport(config)), []
            for event in events:  # a run's end goes out whatever became of its start
                try:
                    send_or_shorten(emit, event, _without_facets(event))
                except Refused as refused:
                    refusals.append(refused)
        except (OSError, ValueError) as error:  # their words can quote the address or the key
            response = getattr(error, "response", None)
            why = "could not be reached" if response is None else f"answered with the status {response.status_code}"
            raise ServiceError(
                f"The OpenLineage backend {why}. Check it, and the url and api_key of openlineage in conf/wap.yml."
            ) from None
    if refusals:
        raise min(refusals, key=lambda refused: refused.shortened)


def _emit(transport: HttpTransport, event: RunEvent) -> None:
    try:
        if (answer := transport.emit(event)).status_code >= HTTPStatus.MULTIPLE_CHOICES:
            raise requests.HTTPError(response=answer)
    except requests.HTTPError as error:
        if error.response is not None and error.response.status_code in CONTENT_REFUSALS:
            raise Refused(f"The OpenLineage backend answered with the status {error.response.status_code}") from None
        raise


def _without_facets(event: RunEvent) -> RunEvent:
    """Returns the event with only what draws the lineage: the run, its job and its datasets."""
    return RunEvent(
        eventTime=event.eventTime,
        eventType=event.eventType,
        run=Run(event.run.runId),
        job=event.job,
        inputs=[InputDataset(each.namespace, each.name) for each in event.inputs or ()],
        outputs=[OutputDataset(each.namespace, each.name) for each in event.outputs or ()],
        producer=event.producer,
    )


def _base(url: str) -> str:
    """Returns the backend's base URL. The client logs it, so one that may hold a secret is refused."""
    try:
        parts = urlsplit(url.strip())
        is_plain = parts.scheme in ("http", "https") and parts.hostname and not ("@" in url or parts.query)
    except ValueError:
        is_plain = False
    if not is_plain:
        raise UsageError(
            "The url of openlineage in conf/wap.yml is not valid. Write it as https://HOST[:PORT][/PATH], with no "
            "password or query. A key goes in api_key."
        )
    return url.strip().rstrip("/").removesuffix(f"/{_ENDPOINT}") + "/"
