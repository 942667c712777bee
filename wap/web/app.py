"""The page's routes, all behind `Guard`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from datetime import date
from functools import partial

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from wap.core.errors import UsageError, WapError, did_you_mean
from wap.core.sql.text import quote
from wap.features.reading.quality.questions import ANALYSES
from wap.features.reading.questionnaires import questionnaires
from wap.gate.context import TableContext
from wap.reporting.telemetry import CONTENT_TYPE, exposition
from wap.web import asking, deciding, overview, repairing, views
from wap.web.access import LONGEST_NAME, Access
from wap.web.guard import Guard
from wap.web.rendering import render
from wap.web.signing import Forbidden, require_decider
from wap.web.site import Site, safe_message
from wap.web.views import Context, NotFound
from wap.web.worker_pool import WorkerPool

TableView = Callable[[TableContext, Request], Context]
FormView = Callable[[dict[str, str] | None, TableContext, Request], Context]


def application(site: Site, pool: WorkerPool, access: Access) -> ASGIApp:
    def of_table(path: str, template: str, view: TableView) -> Route:
        return Route("/tables/{table}" + path, partial(_table_page, site, template, view))

    def with_form(path: str, template: str, view: FormView) -> Route:
        def answer(request: Request) -> Response:
            return _table_page(site, template, partial(view, request.state.form), request)

        return Route("/tables/{table}" + path, answer, methods=["GET", "POST"])

    tables = overview.Overview(site)
    with suppress(WapError):  # the page shows it, and recovers with the ledger
        tables.summaries()  # so that the first visitor does not wait for every contract to be read
    routes = [
        Route("/", lambda request: _page(site, request, "overview", lambda: _tables(tables, request))),
        Route("/incidents", lambda request: _page(site, request, "incidents", lambda: _incidents(site, None, request))),
        Route("/metrics", lambda _: _metrics(site)),
        of_table("", "partitions", partial(_partitions, tables)),
        of_table("/period", "period", views.period),
        of_table("/partition", "partition", views.partition),
        of_table("/metrics", "metrics", views.metrics),
        of_table("/quality", "quality", views.quality),
        of_table("/incidents", "incidents", partial(_incidents, site)),
        of_table("/scorecard", "scorecard", views.scorecard),
        with_form("/incidents/{id:int}", "incident", partial(_incident, site, pool)),
        with_form("/decide", "decide", partial(deciding.decide, pool)),
        with_form("/ask", "ask", partial(_answer, pool)),
    ]
    no_page = NotFound("There is no page at this address.")
    app = Starlette(routes=routes, exception_handlers={404: lambda request, _: _failure(site, request, no_page)})
    return Guard(app, access)


def _page(site: Site, request: Request, template: str, view: Callable[[], Context], **known: object) -> Response:
    try:
        return HTMLResponse(render(template, **_frame(site, request) | known, **view()))
    except Exception as error:
        return _failure(site, request, error, **known)


def _frame(site: Site, request: Request) -> Context:
    """Returns what every view's template has."""
    lengths = {"longest_name": LONGEST_NAME, "longest_reason": deciding.LONGEST_REASON}
    name, env = site.project.root.name, site.project.env
    return {"project": f"{name} ({env})" if env else name, "entry": None, **lengths, **request.scope["state"]}


def _metrics(site: Site) -> Response:
    try:
        return Response(exposition(site.project), media_type=CONTENT_TYPE)
    except WapError as error:
        return Response(str(error), 503, media_type="text/plain")


def _table_page(site: Site, template: str, view: TableView, request: Request) -> Response:
    name, entries = request.path_params["table"], site.entries()
    if (entry := entries.get(name)) is None:
        return _failure(site, request, NotFound(f"There is no table {name}.{did_you_mean(name, entries)}"))
    if entry.contract is None:  # it cannot be told what is sensitive
        return _failure(site, request, WapError("Its views come back once its contract can be read."), entry=entry)
    return _page(site, request, template, lambda: view(site.context(entry), request), entry=entry)


def _failure(site: Site, request: Request, error: Exception, **known: object) -> Response:
    statuses = ((NotFound, 404), (Forbidden, 403), (UsageError, 400))
    status = next((status for kind, status in statuses if isinstance(error, kind)), 503)
    return HTMLResponse(render("failure", **_frame(site, request) | known, message=safe_message(error)), status)


def _tables(tables: overview.Overview, request: Request) -> Context:
    day = None
    if stated := request.query_params.get("day"):
        with suppress(ValueError):
            day = date.fromisoformat(stated)
        if day is None or not 1900 <= day.year < 2200:
            raise UsageError("day in this address is no day. Write it as 2024-03-01.")
    return {"summaries": tables.summaries(day), "day": day}


def _partitions(tables: overview.Overview, ctx: TableContext, request: Request) -> Context:
    (own,) = (each for each in tables.summaries(of=ctx.name) if each.entry.name == ctx.name)
    return {**views.partitions(ctx, request), "summary": own}


def _incidents(site: Site, ctx: TableContext | None, request: Request) -> Context:
    entries = {name: entry for name, entry in site.entries().items() if not ctx or name == ctx.name}
    closed, page = "closed" in request.query_params, views.page_of(request)
    found, total = overview.incidents(site, entries, closed=closed, page=page)
    has_more = total > (page + 1) * overview.INCIDENTS_PER_PAGE
    listed = {"incidents": found, "total": total, "closed": closed, "page": page, "has_more": has_more}
    return {**listed, **overview.annotations(site, found)}


def _incident(
    site: Site, pool: WorkerPool, form: dict[str, str] | None, ctx: TableContext, request: Request
) -> Context:
    if form is not None and form.get("step") != repairing.PREVIEW:
        require_decider(request.state.visitor)
    id_ = views.named_incident(ctx, request).id
    outcome = None if form is None else repairing.take_step(pool, ctx, id_, request.state.visitor, form)
    return {**views.incident(site.among_others(ctx), request), "outcome": outcome}


def _answer(pool: WorkerPool, form: dict[str, str] | None, ctx: TableContext, request: Request) -> Context:
    """Runs the form's query. One that fails is shown again with its error, so that it can be corrected."""
    context: Context = {"answer": None, "error": None, "limits": asking.LIMITS, "analyses": ANALYSES, "saved": ()}
    with suppress(WapError):  # a broken file of questions is no reason to refuse a query
        context["saved"] = list(questionnaires(ctx.layout))
    if form is None:
        name = ctx.name if ctx.name.isidentifier() else quote(ctx.name)
        return {**context, "query": asking.Query(f"SELECT count(*) FROM {name}")}
    query = asking.Query(*(form.get(field.name, "") for field in fields(asking.Query)))
    try:
        return {**context, "query": query, "answer": asking.ask(pool, ctx.name, query)}
    except WapError as error:
        return {**context, "query": query, "error": str(error)}
