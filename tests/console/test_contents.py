"""The rarer cases of what pages hold, without a browser."""

import asyncio
import base64
import re
import time

import pytest

from tests.console.test_access import signed_in, text
from tests.console.test_truth import PIXEL, SVG
from tests.store.released import shop
from tests.store.test_released import restore
from tests.support import echo_tool, eventually, logged, service_of
from toolwire import Access, Context, Result, Service
from toolwire.server.console import traces
from toolwire.server.console.fields import fields_of
from toolwire.server.console.outputs import outputs_of
from toolwire.store.store import database_at


def waterfall(html):
    """Each row's tool, after a dash for each level."""
    rows = re.findall(r"<summary.*?</summary>", html, re.S)
    return ["-" * row.count('"indent"') + re.search(r'"name">(\w+)', row)[1] for row in rows]


def fan_out(store):
    service = Service(store=store)
    service.add(echo_tool("leaf", effect="read"))

    @service.tool(effect="read")
    async def branch(ctx: Context):
        await asyncio.gather(*(ctx.call("leaf") for _ in range(11)))

    @service.tool(effect="read")
    async def root(ctx: Context):
        await asyncio.gather(ctx.call("branch"), ctx.call("branch"))

    return service


async def test_every_page_of_a_large_tree_has_its_ancestors_and_leads_to_the_rest(store, monkeypatch):
    monkeypatch.setattr(traces, "_TREE_EACH_SIDE", 5)
    monkeypatch.setattr(traces, "_TRACE_EACH_SIDE", 3)
    service = fan_out(store)
    async with signed_in(service) as session, Access(service) as access:
        for tool in ("root", "leaf"):
            await access.session("s").call(tool)
        *tree, alone = logged(service)
        seen, link = set(), [f"/console/trace?call={tree[-1]['id']}"]
        while link:
            html = await text(session.get(link[0]))
            first, second, *others, last = waterfall(html)
            assert (first, second, last) == ("root", "-branch", "leaf") and set(others) <= {
                "-branch",
                "--leaf",
            }
            seen |= {call["id"] for call in tree if f"<b>{call['request_id']}</b>" in html}
            link = re.findall(r'href="([^"]+)">Later nested calls', html)
        assert seen == {call["id"] for call in tree}

        html = await text(session.get(f"/console/trace?call={alone['id']}"))
        assert waterfall(html) == ["root", "-branch", "-branch", "leaf"]
        assert html.count("Nested calls not shown: 11") == 2


async def test_calls_nested_in_a_write_that_ends_late_show_once():
    service, release = service_of(echo_tool("leaf", effect="read")), asyncio.Event()

    @service.tool(timeout=0.2)
    async def slow(ctx: Context):
        await ctx.call("leaf")
        await release.wait()

    async with signed_in(service) as session, Access(service, retries=0) as access:
        await access.call("slow")
        release.set()
        await eventually(lambda: len(logged(service)) == 3)
        assert waterfall(await text(session.get("/console/trace?call=1"))) == ["slow", "-leaf", "slow"]


async def test_a_store_of_format_1_shows_its_latencies_and_nested_calls(store):
    restore(1, store)
    database, now = database_at(store), int(time.time())
    with database.transaction() as connection:
        sql = "INSERT INTO toolwire_counts VALUES (60, ?, 'old', '1', 20000, 8, 10, 1060)"
        connection.change(sql, now - now % 60)
        for id, began, request, tool, details in [
            (101, 1, "a", "first", '{"parent":"same"}'),
            (102, 1.9, "b", "second", '{"parent":"same"}'),
            (103, 0, "same", "early", ""),
            (104, 2.1, "c", "third", '{"parent":"same"}'),
            (105, 2, "same", "late", ""),
        ]:
            sql = "INSERT INTO toolwire_calls VALUES (?, ?, 'shop', 'old', '', ?, ?, '1', 20000, 1, '', ?)"
            connection.change(sql, id, now + began, request, tool, details)
    database.close()
    async with signed_in(shop(store, [])) as session:
        html = await text(session.get("/console/trace?id=old"))
        assert waterfall(html) == ["early", "-first", "-second", "late", "-third"]
        assert "106 ms" in await text(session.get("/console"))


def spelled(content):
    return base64.b64encode(content).decode()


@pytest.mark.parametrize(
    ("block", "kind", "file"),
    [
        ({"type": "image", "mimeType": "text/html", "data": f"{PIXEL[:20]}\n{PIXEL[20:]}"}, "picture", "png"),
        (
            {"type": "resource", "resource": {"uri": "a://b", "blob": spelled(b"\xff\xd8\xff.")}},
            "picture",
            "jpeg",
        ),
        ({"type": "image", "mimeType": "image/svg+xml", "data": spelled(SVG)}, "file", "bin"),
        ({"type": "resource", "resource": {"mimeType": "text/html", "blob": spelled(b"<p>")}}, "file", "bin"),
        ({"type": "audio", "mimeType": "audio/wav", "data": spelled(b"RIFF....WAVE")}, "file", "wav"),
        ({"type": "resource", "resource": {"mimeType": "text/html", "text": "<p>"}}, "text", None),
        ({"type": "text", "text": "长" * 70_000}, "text", "txt"),
        ({"type": "image", "data": "不是 base64"}, "json", None),
        ({"type": "resource_link", "uri": "javascript:1", "data": 7}, "json", None),
    ],
)
def test_only_bytes_that_are_a_picture_are_given_a_type_that_a_browser_shows(block, kind, file):
    [output] = outputs_of(Result(content=[block]))
    assert (output.kind, output.file and output.file.name) == (kind, file and f"result.{file}")
    if output.file:
        media_type = f"image/{file}" if kind == "picture" else "application/octet-stream"
        assert output.file.url.startswith(f"data:{media_type};base64,")


def test_members_follow_references_and_unions_end_at_a_circle_and_show_no_secret():
    node = {
        "type": "object",
        "properties": {
            "size": {"type": "integer", "exclusiveMinimum": 0},
            "password": {"type": "string", "default": "hunter2"},
            "children": {"type": "array", "items": {"$ref": "#/$defs/node"}},
        },
    }
    pets = [{"type": "object", "properties": {"kind": {"const": kind}}} for kind in ("cat", "dog")]
    properties = {
        "tree": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]},
        "pets": {"type": "object", "additionalProperties": {"oneOf": pets}},
        "wide": {"type": "object", "properties": {f"m{n}": {"type": "string"} for n in range(500)}},
    }
    service = service_of(
        echo_tool(schema={"type": "object", "properties": properties, "$defs": {"node": node}})
    )
    tree, pets, wide = (field.outline for field in fields_of(service.catalog.tools()[0]))
    assert [(member.path, member.kind) for member in tree.members] == [
        ("size", "integer > 0"),
        ("password", "string"),
        ("children", "object[]"),
    ]
    assert "hunter2" not in str(tree)
    assert [(member.path, member.choices) for member in pets.members] == [
        ("*", []),
        ("*.kind", ["cat", "dog"]),
    ]
    assert (tree.is_cut, wide.is_cut, len(wide.members)) == (False, True, 60)


@pytest.mark.parametrize(("typed", "is_kept"), [('{"note": "mine', True), ('{"password": "mine', False)])
async def test_without_the_script_raw_json_comes_back_unless_it_holds_a_secret(typed, is_kept):
    async with signed_in(service_of(echo_tool())) as session:
        form = {"key": "k" * 32, "mode": "json", "json": typed}
        assert (
            "mine</textarea>" in await text(session.post("/console/tool/try?id=echo", data=form))
        ) is is_kept
