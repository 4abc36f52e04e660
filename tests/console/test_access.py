"""Who gets in, and the console's answers to odd requests."""

import asyncio
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
import uvicorn
from fastapi import FastAPI

from tests.support import app_of, echo_tool, eventually, http, key_for, service_of, serving, write
from tests.terminal import served_in_terminal
from toolwire import Caller, Tool
from toolwire.schema.lint.rules import RULES
from toolwire.server import console
from toolwire.server.console import calls
from toolwire.server.console.charts import PERIODS
from toolwire.server.console.request import CHINESE
from toolwire.server.run import listen, url_of
from toolwire.store.calls import LogEntry
from toolwire.store.database import Unavailable

PATHS = ["", "/tools", "/tool", "/tool/schema", "/tool/try", "/calls", "/trace", "/sources", "/unknowns"]


def browsing(**options):
    return aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True), **options)


@asynccontextmanager
async def signed_in(service, **options):
    async with serving(service, **options) as url, browsing(base_url=url, headers={"Origin": url}) as session:
        await session.get("/console", params={"token": key_for(service, "ops", operator=True)})
        yield session


async def text(request):
    return await (await request).text()


async def test_every_page_needs_an_operator_even_where_callers_need_no_key():
    service = service_of(echo_tool(description="private words"))
    async with serving(service, no_auth=True) as url:
        for key in (None, "wrong", key_for(service, "app", "admin")):
            for path in PATHS:
                answer = await http(f"{url}/console{path}?id=echo", key=key)
                assert answer.status == 401 and b"private words" not in answer.body
                assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


async def test_the_link_becomes_a_cookie_that_is_secure_behind_tls():
    service = service_of()
    keys = service.store.keys
    async with serving(service) as url, browsing() as session:
        link = f"{url}/console?token={keys.create_sign_in(60)}"
        answer = await session.get(link, allow_redirects=False, headers={"X-Forwarded-Proto": "https"})
        assert answer.headers["Location"] == "/console"
        attributes = set(answer.headers["Set-Cookie"].split("; ")[1:])
        assert attributes == {"HttpOnly", "Path=/console", "SameSite=lax", "Secure"}
        answer = await session.get(f"{url}/console?token={keys.create_sign_in(-1)}")
        assert "token" not in answer.url.query and "link has expired" in await answer.text()


async def test_revoking_a_key_ends_its_session():
    service = service_of()
    async with signed_in(service) as session:
        assert (await session.get("/console")).status == 200
        assert (await session.get("/admin/sources")).status == 401  # the cookie is for pages only
        service.store.keys.revoke("ops")
        assert (await session.get("/console")).status == 401


async def test_a_form_must_show_the_consoles_own_origin():
    service = service_of(echo_tool(version="1"), echo_tool(version="2", canary=10))
    async with signed_in(service, allowed_origins=["http://app.test"]) as session:
        for origin in ("http://127.0.0.1:1", "http://app.test", "null", ""):
            sent = session.post(
                "/console/tool?id=echo", data={"action": "promote"}, headers={"Origin": origin}
            )
            assert (await sent).status == 403
        assert service.catalog.find("echo").stable.version == "1"
        await session.post("/console/tool?id=echo", data={"action": "promote"})
        assert service.catalog.find("echo").stable.version == "2"


async def test_signing_in_never_leads_out_of_the_console():
    service = service_of()
    key = key_for(service, "ops", operator=True)
    async with serving(service) as url, browsing(headers={"Origin": url}) as session:
        for target in ("//other.test", "/../metrics", "https://other.test/tools"):
            form = {"key": key, "next": target}
            answer = await session.post(f"{url}/console/sign-in", data=form, allow_redirects=False)
            assert answer.headers["Location"] == "/console"
        assert (await session.post(f"{url}/console/sign-in", data={"key": "k" * 20_000})).status == 413


async def test_an_applications_own_authentication_admits_its_operators():
    def authenticate(headers):
        return Caller("staff", operator=headers.get("x-role") == "operator")

    async with serving(service_of(), authenticate=authenticate) as url:
        assert (await http(f"{url}/console", headers={"X-Role": "operator"})).status == 200
        assert (await http(f"{url}/console")).status == 401


async def test_a_trial_has_the_operators_own_authority():
    async with signed_in(service_of(echo_tool(authority="admin"))) as session:
        assert "ops may not call" in await text(
            session.post("/console/tool/try?id=echo", data={"key": "k" * 32})
        )


async def test_a_second_submit_while_the_write_runs_waits_for_the_same_result():
    runs, release = [], asyncio.Event()

    async def slow(arguments, ctx):
        runs.append(arguments)
        await release.wait()

    async with signed_in(service_of(Tool(name="slow", handler=slow))) as session:

        def submit():
            return text(session.post("/console/tool/try?id=slow", data={"key": "k" * 32}))

        first = asyncio.create_task(submit())
        await eventually(lambda: runs)
        second = await submit()
        release.set()
        assert "in_progress" in second and "k" * 32 in second
        assert "k" * 32 in await first
        assert len(runs) == 1


async def test_odd_input_gets_a_page_and_no_crash(store):
    service = service_of(echo_tool(version="1"), echo_tool(version="2"), store=store)
    names = ["page", "before", "call", "period", "outcome", "tool", "trace", "q", "version", "lang", "self"]
    async with signed_in(service) as session:
        for odd in ("\0", "-1", "0", "9" * 17, "9" * 30, "²", "nan", "[" * 300):
            for path in PATHS:
                answer = await session.get(
                    f"/console{path}", params=dict.fromkeys(names, odd) | {"id": "echo"}
                )
                assert answer.status in (200, 404), (path, odd)
            for path, form in [
                ("tool", {"action": "set", "percent": odd}),
                ("tool", {"action": "rollback", "version": odd}),
                ("tool/try", {"key": "k" * 32, "mode": "json", "json": odd}),
                ("unknowns", {"id": odd, "ran": "true"}),
                ("unknowns", {"id": "x", "ran": "true", "data": odd}),
            ]:
                assert (await session.post(f"/console/{path}?id=echo", data=form)).status in (200, 400), form


async def test_a_store_that_is_down_is_named(monkeypatch):
    def refuse(*arguments):
        raise Unavailable("disk I/O error")

    service = service_of()
    async with signed_in(service) as session:
        monkeypatch.setattr(service.store.database, "query", refuse)
        answer = await session.get("/console/calls")
        assert answer.status == 503 and "disk I/O error" in await answer.text()


@pytest.mark.parametrize("seconds", [0, 60])
async def test_paging_reaches_every_call_once_even_when_a_search_is_cut_short(store, monkeypatch, seconds):
    monkeypatch.setattr(calls, "_IDS_PER_QUERY", 70)
    monkeypatch.setattr(calls, "_SEARCH_SECONDS", seconds)
    service = service_of(store=store)
    log = service.store.calls
    for n in range(1, 251):
        log.add(
            LogEntry(2e9 + n, "odd" if n % 2 else "even", "s", "", f"r{n}", "echo", "1", 20000, 1, "{}", "")
        )
    log.flush()
    async with signed_in(service) as session:
        seen, link = [], ["/console/calls?caller=even"]
        while link:
            html = await text(session.get(link[0].replace("&amp;", "&")))
            seen += map(int, re.findall(r"call=(\d+)", html))
            link = re.findall(r'href="([^"]+)">(?:Older|Search further back)', html)
        assert seen == list(range(250, 0, -2))
        html = await text(session.get("/console/trace?call=100"))
        assert re.findall(r'call=(\d+)">(?:Older|Newer)', html) == ["49", "150"]


async def test_it_works_under_a_mount_prefix():
    service, outer = service_of(echo_tool()), FastAPI()
    outer.mount("/my tools", app_of(service))
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None, ws="none"))
    with listen("127.0.0.1", 0) as listener:
        url, task = url_of(listener), asyncio.create_task(server.serve([listener]))
        async with browsing(base_url=url) as session:
            key = key_for(service, "ops", operator=True)
            answer = await session.get(f"/my tools/console/tools?token={key}", allow_redirects=False)
            cookie, *attributes = answer.headers["Set-Cookie"].split("; ")
            assert "Path=/my%20tools/console" in attributes
            html = await text(session.get(answer.headers["Location"], headers={"Cookie": cookie}))
            links = set(re.findall(r'(?:href|src)="([^"]+)"', html))
            assert "/my%20tools/console/tool?id=echo" in links
            for link in links:
                answer = await session.get(link, headers={"Cookie": cookie}, allow_redirects=False)
                assert link.startswith("/my%20tools/console") and answer.status in (200, 303)
        server.should_exit = True
        await task


async def test_the_printed_link_works_on_every_worker(tmp_path):
    target = write(tmp_path / "tools.py", "from toolwire import Service\nservice = Service('x')")
    with served_in_terminal(target, "--workers", 2) as announcement:
        link, url = re.search(r"((http\S+)/console\?token=\S+)", announcement).groups()
        async with browsing(connector=aiohttp.TCPConnector(force_close=True)) as session:
            await session.get(link)
            answers = await asyncio.gather(*(session.get(f"{url}/console") for _ in range(20)))
            assert {answer.status for answer in answers} == {200}


def test_a_service_imports_no_templates_until_the_console_is_used():
    script = "import sys, toolwire as t; t.create_app(t.Service(store=':memory:')); "
    script += "print({'jinja2', 'starlette'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("wish", "language"),
    [
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh-CN"),
        ("fr, en;q=0.2, zh-TW;q=0.5", "zh-CN"),
        ("en,zh", "en"),
        (";q=", "en"),
    ],
)
async def test_the_language_follows_the_browser(wish, language):
    async with serving(service_of()) as url:
        answer = await http(f"{url}/console", headers={"Accept-Language": wish})
        assert f'<html lang="{language}">'.encode() in answer.body


def test_chinese_has_exactly_the_consoles_words():
    folder = Path(console.__file__).parent
    source = "".join(file.read_text("utf-8") for file in [*folder.glob("*.py"), *folder.glob("templates/*")])
    words = {text for _, text in re.findall(r"""(?:\b_\(|Refusal\(\s*\d+,\s*)(["'])(.+?)\1""", source)}
    assert (
        words | {rule.fix for rule in RULES} | {period.name for period in PERIODS.values()} == CHINESE.keys()
    )
    for english, chinese in CHINESE.items():
        assert set(re.findall(r"{\w+}", english)) == set(re.findall(r"{\w+}", chinese))
