"""Each page in a real browser."""

import asyncio
import datetime
import re
from typing import Annotated, Literal
from urllib.parse import urlencode

import pytest
from aiohttp import web
from playwright.async_api import expect
from pydantic import Field

from tests.support import echo_tool, invoke, item, logged, mock, service_of
from toolwire import Context, Service, Tool, ToolError
from toolwire.core.errors import failure
from toolwire.core.toolset import SourceHealth

pytestmark = pytest.mark.asyncio(loop_scope="module")

HTML = "\"'></title></textarea></pre></select><img src=x data-injected><b data-injected>{0}{{7*7}}</b>"


def calendar(**options):
    service, ran = Service("calendar", **options), []

    @service.tool
    async def add_event(
        date: datetime.date,
        guests: int,
        room: Literal["east", "west"] = "east",
        tags: list[str] = (),
        urgent: bool = False,
        pin: Annotated[str, Field(json_schema_extra={"writeOnly": True})] = "",
    ):
        """Add an event to the calendar."""
        ran.append((str(date), guests, room, list(tags), urgent, pin))
        return {"number": len(ran)}

    @service.tool
    async def plan(ctx: Context):
        await asyncio.sleep(0.02)
        await ctx.call("add_event", {"date": "2025/11/20", "guests": 2})

    return service, ran


async def call(service, url, key, *items, **fields):
    results = await invoke(url, *items, key=key, **fields)
    service.store.calls.flush()
    return results


async def press(page, name):
    async with page.expect_navigation():
        await page.get_by_role("button", name=name, exact=True).click()


async def test_charts_and_mistakes_follow_the_calls(page, sign_in, store):
    service, _ = calendar(store=store)
    url, key = await sign_in(service)
    await expect(page.get_by_text("No calls in this period")).to_be_visible()
    slip, wrong = item("add_event", {"date": "2025/11/20", "guests": 1}), item("add_event", {"guests": 1})
    await call(service, url, key, slip, slip, slip, wrong)

    for period in ("1 hour", "30 days"):
        await page.get_by_role("link", name=period).click()
        await expect(page.locator(".tile strong")).to_have_text(["4", "0%", "0%", "25.0%", re.compile("s$")])
        await expect(page.get_by_role("img", name="Errors").locator("rect.caller")).to_have_count(1)
        await expect(page.locator("path.p50[d^=M]")).to_have_count(1)
    await page.get_by_role("link", name="add_event").first.click()
    await expect(page.locator("#mistakes tbody tr")).to_have_text(
        [re.compile(r'date.*repaired.*"2025/11/20".*3\s*$', re.S), re.compile(r"date.*refused.*1\s*$", re.S)]
    )
    await page.get_by_role("link", name="Schema and lint").click()
    await expect(page.locator("#lint")).to_contain_text("number-range")
    await expect(page.locator(".json").first).to_contain_text('"format": "date"')


async def test_tools_are_searched_and_paged(page, sign_in):
    tools = [echo_tool(f"tool_{n:02}", description="查询天气" if n % 2 else "Other") for n in range(70)]
    await sign_in(service_of(*tools))
    await page.get_by_role("link", name="Browse tools (70)").click()
    await page.get_by_role("searchbox").fill("天气 TOOL")
    await press(page, "Search")
    await expect(page.locator("tbody tr")).to_have_count(30)
    await page.get_by_role("link", name="Next").click()
    await expect(page.locator("tbody .name")).to_have_text([f"tool_{n}" for n in range(61, 70, 2)])
    await page.get_by_role("searchbox").fill("absent")
    await press(page, "Search")
    await expect(page.get_by_text("No tool matches")).to_be_visible()


async def test_the_form_runs_a_write_once_however_often_it_is_sent(page, sign_in):
    service, ran = calendar()
    url, _ = await sign_in(service)
    await page.goto(f"{url}/console/tool/try?id=add_event")
    for name, text in {"date": "2025/11/20", "guests": "3", "tags": '["周会"]', "pin": "0042-secret"}.items():
        await page.get_by_label(name).fill(text)
    await page.get_by_label("room").select_option("west")
    await page.get_by_label("urgent").select_option("true")
    await press(page, "Call")
    await expect(page.locator("#result ins")).to_have_text('"2025-11-20"')
    await page.reload()
    await page.get_by_label("pin").fill("0042-secret")
    await press(page, "Call")
    await expect(page.locator("#result")).to_contain_text("replayed")
    assert ran == [("2025-11-20", 3, "west", ["周会"], True, "0042-secret")]
    assert "0042-secret" not in await page.content()

    await page.get_by_text("Raw JSON").click()
    await page.get_by_label("JSON").fill("{'date': '2025-11-21', 'guests': 1,}")
    await press(page, "Send JSON")
    await expect(page.locator("#result .json")).to_contain_text('"number": 2')
    await page.get_by_label("pin").fill("0042-secret")
    await press(page, "Call")
    await expect(page.locator("#result .json")).to_contain_text('"number": 1')
    await page.get_by_label("guests").fill("")
    await page.get_by_label("pin").fill("0042-secret")
    await press(page, "Call")
    await expect(page.locator("#result .fault")).to_contain_text("The tool did not run.")
    await page.get_by_role("link", name="Trace").click()
    await expect(page.locator("summary")).to_contain_text("invalid_arguments")
    assert {record["caller"] for record in logged(service)} == {"ops"}


async def test_a_canary_is_set_promoted_rolled_back_and_reset(page, sign_in):
    service = service_of(echo_tool(version="1"))
    url, key = await sign_in(service)
    service.add(echo_tool(version="2", canary=10))
    await call(service, url, key, item("echo", toolVersion="2"))
    await page.goto(f"{url}/console/tool?id=echo")
    card = page.get_by_role("article", name="Version 2")
    await expect(card.locator("dd").first).to_have_text("1")

    await card.get_by_label("Percent of sessions").fill("37.5")
    for button, says, stable, canaries in [
        ("Set %", "37.5% of sessions", "1", {"2": 37.5}),
        ("Promote", "stable", "2", {}),
        ("Roll back", "rolled back", "1", {}),
        ("Restore", "0% of sessions", "1", {"2": 0}),
        ("Reset", "10% of sessions", "1", {"2": 10}),
    ]:
        await press(page, button)
        await expect(card.locator("h2")).to_contain_text(says)
        family = service.catalog.find("echo")
        assert (family.stable.version, family.canaries) == (stable, canaries)


async def test_calls_arrive_live_are_filtered_and_open_as_a_waterfall(page, sign_in):
    service, _ = calendar()
    url, key = await sign_in(service)
    await page.clock.install()
    await page.goto(f"{url}/console/calls")
    await expect(page.get_by_text("No calls yet")).to_be_visible()
    await call(service, url, key, item("plan"), traceId="trip")
    await call(service, url, key, item("absent"))
    await page.clock.fast_forward(2000)
    await expect(page.locator("tbody .name")).to_have_text(["absent", "plan", "add_event"])
    shanghai = datetime.timezone(datetime.timedelta(hours=8))
    at = datetime.datetime.fromtimestamp(logged(service)[-1]["at"], shanghai)
    await expect(page.locator(".moment").first).to_have_text(f"{at:%m-%d %H:%M:%S}")

    await page.get_by_label("Outcome").select_option("failed")
    await press(page, "Filter")
    await expect(page.locator("tbody .name")).to_have_text(["absent"])
    await page.goto(f"{url}/console/calls?tool=add_event&caller=ops&trace=trip")
    await page.get_by_role("link", name="add_event").click()
    await expect(page.locator("summary .name")).to_have_text(["plan", "add_event"])
    await expect(page.locator("#focus .indent")).to_have_count(1)
    outer, inner = [await bar.bounding_box() for bar in await page.locator("summary rect").all()]
    assert outer["x"] < inner["x"] and inner["width"] < outer["width"]
    await expect(page.locator("#focus .sent .removed")).to_contain_text("2025/11/20")
    await expect(page.locator("#focus .received .added").first).to_contain_text("2025-11-20")


async def test_unknown_outcomes_are_settled_both_ways(page, sign_in):
    attempts = []

    async def pay(arguments, ctx):
        attempts.append(arguments)
        raise failure("connection_lost", "The backend went away.")

    service = service_of(Tool(name="pay", handler=pay))
    url, key = await sign_in(service)
    paid, unpaid = (item("pay", {"order": order}, idempotencyKey=order) for order in ("first", "second"))
    await call(service, url, key, paid, unpaid, parallel=True)
    await page.reload()
    await page.get_by_role("link", name="Writes waiting to be settled: 2").click()
    await page.get_by_role("article").filter(has_text="second").get_by_text("It did not run").click()
    await expect(page.get_by_role("status")).to_contain_text("a resend will run")
    await page.get_by_label("The result to replay").fill('{"receipt": 7}')
    await press(page, "It ran")
    await expect(page.get_by_text("Nothing to settle")).to_be_visible()

    replayed, _ = await call(service, url, key, paid, unpaid)
    assert replayed["toolOutputParam"] == {"receipt": 7}
    assert attempts[2:] == [{"order": "second"}]


async def test_html_from_tools_and_callers_stays_text_on_every_page(page, sign_in):
    async def fail(arguments, ctx):
        if ctx.idempotency_key and "lose" in arguments:
            raise failure("connection_lost", HTML)
        if "fail" in arguments:
            raise ToolError(HTML, reason=HTML)
        return {HTML: HTML}

    name = f"../?&#{HTML}"
    properties = {
        HTML: {"type": "string", "description": HTML, "default": HTML, "format": HTML},
        "choice": {"enum": [HTML]},
        "list": {"type": "array"},
    }
    described = {
        "name": name,
        "description": HTML,
        "input_schema": {"type": "object", "properties": properties},
    }
    versions = [
        Tool(**described, handler=fail),
        Tool(**described, handler=fail, version=f"2{HTML}", canary=5),
    ]
    service = service_of(*versions, name=HTML)
    service.sources = [SourceHealth(HTML, "mcp", "common", "down", cause=HTML, skipped={HTML: HTML})]
    url, key = await sign_in(service)
    calls = [item(name, {"fail": HTML, "choice": HTML.upper()}), item(name, {"choice": "<i>"}), item(HTML)]
    lost = item(name, {"lose": 1}, idempotencyKey=HTML, requestId=HTML)
    await call(service, url, key, *calls, lost, sessionId=HTML, traceId=HTML)

    async def check():
        assert await page.locator("[data-injected]").count() == 0, page.url
        assert HTML[:40] in await page.locator("main").text_content(), page.url

    tool, anything = urlencode({"id": name}), urlencode(dict.fromkeys(["id", "q", "session"], HTML))
    paths = [
        "",
        "/sources",
        "/unknowns",
        *(f"/{path}?{anything}" for path in ("tools", "calls", "trace", "tool")),
    ]
    for path in [*paths, f"/tool?{tool}", f"/tool/schema?{tool}", f"/tool/try?{tool}"]:
        await page.goto(f"{url}/console{path}")
        await check()
    for control in ("input[type=text]", "#field-3"):
        await page.locator(control).fill(HTML)
    await press(page, "Call")
    await check()
    await expect(page.locator("input[type=text]")).to_have_value(HTML)
    await expect(page.locator("#field-3")).to_have_value(HTML)
    await page.locator("#field-3").fill("")
    await press(page, "Call")
    await expect(page.locator("#result .json")).to_contain_text("data-injected")
    await check()
    await press(page, "Sign out")
    await page.goto(f"{url}/console/tools?{anything}")
    assert await page.locator("[data-injected]").count() == 0


async def test_signing_in_leads_to_the_page_that_was_asked_for_in_the_chosen_language(page, sign_in):
    url, key = await sign_in(service_of(echo_tool()))
    assert page.url == f"{url}/console"
    assert await page.evaluate("document.cookie") == ""
    await press(page, "Sign out")
    await page.goto(f"{url}/console/tool?id=echo")
    await page.get_by_role("link", name="中文").click()
    await page.get_by_label("运维密钥").fill("wrong")
    await press(page, "登录")
    await expect(page.get_by_role("alert")).to_contain_text("密钥不存在")
    await page.get_by_label("运维密钥").fill(key)
    await press(page, "登录")
    assert page.url == f"{url}/console/tool?id=echo"
    await expect(page.get_by_text("最常见的参数错误")).to_be_visible()


async def test_a_page_on_another_port_cannot_use_the_session(page, sign_in):
    service = service_of(echo_tool(version="1"), echo_tool(version="2", canary=10))
    url, _ = await sign_in(service)
    form = (
        f'<form method=post action="{url}/console/tool?id=echo"><button name=action value=promote>Go</button>'
    )

    async def neighbour(request):
        return web.Response(text=form, content_type="text/html")

    async with mock(neighbour) as other:
        await page.goto(other)
        await press(page, "Go")
    await expect(page.get_by_role("alert")).to_contain_text("did not come from the console")
    assert service.catalog.find("echo").canaries == {"2": 10}
