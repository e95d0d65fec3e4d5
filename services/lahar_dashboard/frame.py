"""What surrounds every page."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from nicegui import ui

from lahar_dashboard.live import rest_while_hidden
from lahar_dashboard.markup import View, tag
from lahar_dashboard.sessions import Session
from lahar_dashboard.sign_in import SIGN_OUT

_SECTIONS = {
    "Overview": "/",
    "Jobs": "/jobs",
    "PodGroups": "/podgroups",
    "Pods": "/pods",
    "Queues": "/queues",
    "Nodes": "/nodes",
    "Topology": "/topology",
    "HyperJobs": "/hyperjobs",
}
# Longer than a page's few calls could wait, so that their own errors are what shows.
_PATIENCE = 120.0


def add_page(path: str, build: Callable[..., object]) -> None:
    ui.page(path, response_timeout=_PATIENCE)(build)


def visitor() -> Session:
    session: Session = ui.context.client.request.state.session
    return session


def asked_for(name: str, default: str = "") -> str:
    """From the query that the page was opened with."""
    return ui.context.client.request.query_params.get(name, default)


@contextmanager
def frame(title: str, section: str = "") -> Iterator[ui.element]:
    """Yields the room beside the heading, which is for the page's buttons."""
    ui.page_title(f"{title} · Lahar")
    ui.add_head_html('<link rel="stylesheet" href="/static/dashboard.css" />')
    ui.colors(primary="#c2410c")
    rest_while_hidden()
    with ui.element("header").classes("top"):
        _navigation(section or title)
        _account(visitor())
    main = ui.element().classes("page")
    ui.skip_link(target=main)  # Now, since the browser may get the page before the rest is built.
    with main:
        with ui.element().classes("heading"):
            View(tag("h1", title))
            actions = ui.element().classes("actions")
        yield actions


def button(text: str, on_click: Callable[..., object], *, is_main: bool = False) -> ui.button:
    made = ui.button(text, on_click=_one_at_a_time(on_click), color="primary" if is_main else None)
    return made.props(f"no-caps {'unelevated' if is_main else 'outline'}")


def _one_at_a_time(act: Callable[..., object]) -> Callable[[], Awaitable[None]]:
    """Or a double click would open two dialogs, or send two commands."""
    busy = asyncio.Lock()

    async def click() -> None:
        if not busy.locked():
            async with busy:
                if asyncio.iscoroutine(result := act()):
                    await result

    return click


def text_field(label: str, value: str = "") -> ui.input:
    return ui.input(label, value=value).props("outlined dense spellcheck=false")


def choice(label: str, options: dict[str, str], value: str) -> ui.select:
    chosen = value if value in options else next(iter(options))
    return ui.select(options, label=label, value=chosen).props("outlined dense options-dense")


def _navigation(current: str) -> None:
    links = (
        tag("a", name, href=path, aria_current="page" if name == current else "")
        for name, path in _SECTIONS.items()
    )
    logo = tag("span.brand", tag("img", src="/static/logo.svg", aria_hidden="true"), "Lahar")
    View(tag("nav", logo, links, aria_label="Sections"))


def _account(session: Session) -> None:
    mode = ui.dark_mode(session.is_dark)

    async def switch_theme() -> None:
        session.is_dark = mode.value = not await ui.run_javascript("Quasar.Dark.isActive")

    with ui.element().classes("actions"):
        theme = ui.button(icon="contrast", on_click=switch_theme, color=None)
        theme.props('flat round dense aria-label="Switch between light and dark"')
        leave = tag("form", tag("button.plain", "Sign out"), method="post", action=SIGN_OUT)
        View(tag(".actions", tag("span.quiet", session.user), leave))
