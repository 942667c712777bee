"""The routes. `Guard` stands before all of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from wap.errors import UsageError, WapError, did_you_mean
from wap.quality.questions import ANALYSES
from wap.sql.text import quote
from wap.steps.questionnaires import questionnaires
from wap.steps.workspace import Workspace
from wap.telemetry import CONTENT_TYPE, exposition
from wap.web import asking, overview, views
from wap.web.guard import Guard, Token, form_of
from wap.web.rendering import render
from wap.web.site import Site, explained
from wap.web.views import Context, NotFound

TableView = Callable[[Workspace, Request], Context]


def application(site: Site, desk: asking.Desk, token: Token | None) -> ASGIApp:
    def of_table(path: str, template: str, view: TableView) -> Route:
        return Route("/tables/{table}" + path, partial(_table_page, site, template, view))

    async def ask(request: Request) -> Response:
        try:
            form = await form_of(request)
        except UsageError as error:
            return _failure(site, error)
        return await run_in_threadpool(_table_page, site, "ask", partial(_answer, desk, form), request)

    tables = overview.Overview(site)
    with suppress(WapError):  # the page shows it, and recovers with the ledger
        tables.glances()  # so that the first visitor does not wait for every contract to be read
    routes = [
        Route("/", lambda _: _page(site, "overview", lambda: {"glances": tables.glances()})),
        Route("/incidents", lambda request: _page(site, "incidents", lambda: _incidents(site, None, request))),
        Route("/metrics", lambda _: _metrics(site)),
        of_table("", "partitions", views.partitions),
        of_table("/period", "period", views.period),
        of_table("/partition", "partition", views.partition),
        of_table("/metrics", "metrics", views.metrics),
        of_table("/quality", "quality", views.quality),
        of_table("/incidents", "incidents", partial(_incidents, site)),
        of_table("/incidents/{id:int}", "incident", views.incident),
        of_table("/ask", "ask", partial(_answer, desk, None)),
        Route("/tables/{table}/ask", ask, methods=["POST"]),
    ]

    def nowhere(request: Request, error: Exception) -> Response:
        return _failure(site, NotFound("There is no page at this address."))

    return Guard(Starlette(routes=routes, exception_handlers={404: nowhere}), token)


def _page(site: Site, template: str, view: Callable[[], Context], **known: object) -> Response:
    try:
        return HTMLResponse(render(template, **{"project": site.project.root.name, "entry": None, **known}, **view()))
    except Exception as error:
        return _failure(site, error, **known)


def _metrics(site: Site) -> Response:
    try:
        return Response(exposition(site.project), media_type=CONTENT_TYPE)
    except WapError as error:
        return Response(str(error), 503, media_type="text/plain")


def _table_page(site: Site, template: str, view: TableView, request: Request) -> Response:
    name, entries = request.path_params["table"], site.entries()
    if (entry := entries.get(name)) is None:
        return _failure(site, NotFound(f"There is no table {name}.{did_you_mean(name, entries)}"))
    if entry.contract is None:  # it cannot be told what is sensitive
        return _failure(site, WapError("Its views come back once its contract can be read."), entry=entry)
    return _page(site, template, lambda: view(site.workspace(entry), request), entry=entry)


def _failure(site: Site, error: Exception, **known: object) -> Response:
    status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, UsageError) else 503
    context = {"project": site.project.root.name, "entry": None, **known}
    return HTMLResponse(render("failure", **context, message=explained(error)), status)


def _incidents(site: Site, workspace: Workspace | None, request: Request) -> Context:
    entries = {name: entry for name, entry in site.entries().items() if not workspace or name == workspace.table}
    closed, page = "closed" in request.query_params, views.page_of(request)
    found, total = overview.incidents(site, entries, closed=closed, page=page)
    has_more = total > (page + 1) * overview.INCIDENTS_PER_PAGE
    return {"incidents": found, "total": total, "closed": closed, "page": page, "has_more": has_more}


def _answer(desk: asking.Desk, form: dict[str, str] | None, workspace: Workspace, request: Request) -> Context:
    """A query that fails comes back in its box, to be mended."""
    context: Context = {"answer": None, "error": None, "limits": asking, "analyses": ANALYSES, "saved": ()}
    with suppress(WapError):  # a broken file of questions is no reason to refuse a query
        context["saved"] = list(questionnaires(workspace.layout))
    if form is None:
        name = workspace.table if workspace.table.isidentifier() else quote(workspace.table)
        return {**context, "query": asking.Query(f"SELECT count(*) FROM {name}")}
    query = asking.Query(*(form.get(field.name, "") for field in fields(asking.Query)))
    try:
        return {**context, "query": query, "answer": desk.ask(workspace.table, query)}
    except WapError as error:
        return {**context, "query": query, "error": str(error)}
