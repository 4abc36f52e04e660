import asyncio
import random
import subprocess
import sys
import threading

import pytest

from tests.support import echo_tool, eventually, free_port, service_of, serving
from toolwire import Access, CallError, ConfigError, SyncAccess
from toolwire.examples import calendar

PARCEL = {
    "type": "object",
    "properties": {
        "trackingNumber": {"type": "string", "description": "As printed on the receipt"},
        "legs": {"type": "array", "items": {"$ref": "#/$defs/Leg"}},
    },
    "$defs": {"Leg": {"properties": {"by": {"anyOf": [{"enum": ["ferry", "顺丰", 7]}, {"type": "null"}]}}}},
}


def catalog():
    return service_of(
        echo_tool("get_weather", description="查询城市的天气，是否下雨"),
        echo_tool("parseHTTPHeaders", id="Zx001"),
        echo_tool("billing.invoice.void", description="Cancels a bill from the café."),
        echo_tool("issues", description="列出GitHub仓库的问题"),
        echo_tool("money", description="Currency conversion."),
        echo_tool("parcel", PARCEL),
    )


async def names(access, query, **options):
    return [tool.name for tool in await access.search(query, **options)]


def search_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("toolwire search")}


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("What's the weather?", "get_weather"),
        ("ＷＥＡＴＨＥＲ", "get_weather"),
        ("明天北京天气怎么样", "get_weather"),
        ("雨", "get_weather"),
        ("http", "parseHTTPHeaders"),
        ("parse_header", "parseHTTPHeaders"),
        ("zx001", "parseHTTPHeaders"),
        ("voiding invoices", "billing.invoice.void"),
        ("cafe", "billing.invoice.void"),
        ("看看github", "issues"),
        ("convert", "money"),
        ("tracking", "parcel"),
        ("receipt", "parcel"),
        ("ferry", "parcel"),
        ("寄顺丰", "parcel"),
    ],
)
async def test_finds(query, name):
    async with Access(catalog()) as access:
        assert (await names(access, query))[0] == name


async def test_annex_a_over_http_and_in_a_session():
    async with serving(calendar.service) as url, Access(url, catalog()) as access:
        found = await access.session("other").search("帮我添加一个明天早上 10 点参加会议的日程")
        assert found[0].name == "add_schedule"
        assert found[0] in await access.list_tools()


async def test_any_text_is_a_query():
    noise = [
        '"',
        "'",
        "*",
        "^",
        "(",
        "NEAR(",
        "AND",
        "NOT",
        "-",
        "name:",
        "{",
        "\0",
        "\ud800",
        "😀",
        "\u0301",
    ]
    chance = random.Random(6)
    megabyte = "".join(chr(chance.randrange(0xAC00, 0xD7A3)) for _ in range(350_000))
    async with Access(catalog()) as access:
        for text in [*noise, "".join(noise), megabyte, "zz " * 350_000]:
            assert await names(access, f"{text} weather") == ["get_weather"]
            assert await names(access, f"weather {text}") == ["get_weather"]
            assert await names(access, text) == []
        assert await names(access, "") == []


async def test_an_exact_id_or_name_comes_first():
    service = service_of(
        echo_tool("send_mail_now", description="send mail, send mail"),
        echo_tool("Send_Mail"),
        echo_tool("send_mail", id="+", description="Posts a letter to whoever is named."),
        *(echo_tool(f"other{number}") for number in range(9)),
    )
    async with Access(service) as access:
        assert await names(access, "send_mail") == ["send_mail", "Send_Mail", "send_mail_now"]
        assert await names(access, " Send_Mail\n", limit=1) == ["Send_Mail"]
        assert await names(access, "+") == ["send_mail"]


async def test_shared_names_are_found_as_they_are_listed():
    async with Access(*(service_of(echo_tool("ping"), name=name) for name in ("east", "west"))) as access:
        assert await names(access, "west.ping") == ["west.ping", "east.ping"]


async def test_follows_the_list():
    service = catalog()
    async with Access(service) as access, access.updates() as updates:
        assert await names(access, "money") == ["money"]
        service.remove("money")
        await anext(updates)
        assert await names(access, "money") == []
        service.add(echo_tool("fly", description="By zeppelin."))
        await anext(updates)
        assert await names(access, "zeppelin") == ["fly"]
        service.add(echo_tool("fly", description="By balloon.", version="2"))
        await anext(updates)
        assert await names(access, "zeppelin") == []
        assert [tool.version for tool in await access.search("balloon")] == ["2"]


async def test_a_tool_removed_during_a_search_is_not_returned():
    service = service_of(echo_tool("doomed"), echo_tool("slow_to_index", description="字" * 500_000))
    async with Access(service) as access, access.updates() as updates:
        search = asyncio.create_task(names(access, "doomed"))
        await asyncio.sleep(0)
        service.remove("doomed")
        await anext(updates)
        assert await search == []


async def test_concurrent_and_cancelled_searches():
    async with Access(service_of(*(echo_tool(f"job_{number}") for number in range(100)))) as access:
        await access.list_tools()
        searches = [asyncio.create_task(names(access, f"run job {number}")) for number in range(100)]
        await asyncio.sleep(0)
        for search in searches[::2]:
            search.cancel()
        found = await asyncio.gather(*searches[1::2])
        assert [names[0] for names in found] == [f"job_{number}" for number in range(1, 100, 2)]


async def test_limits():
    async with Access(service_of(*(echo_tool(f"job_{number}") for number in range(12)))) as access:
        assert len(await access.search("job")) == 10
        assert [len(await access.search("job", limit)) for limit in (0, 3, 10**30)] == [0, 3, 12]
        for query, limit in [("job", -1), ("job", "3"), (None, 3)]:
            with pytest.raises(ConfigError):
                await access.search(query, limit)


async def test_a_fault_does_not_look_like_no_match():
    async with Access(f"http://127.0.0.1:{free_port()}") as access:
        with pytest.raises(CallError):
            await access.search("weather")


async def test_a_thread_lives_only_from_the_first_search_to_close():
    before = search_threads()
    async with Access(catalog()) as access:
        await access.list_tools()
        assert not search_threads() - before
        await access.search("weather")
        [thread] = search_threads() - before
    await eventually(lambda: not thread.is_alive())


def test_blocking():
    with SyncAccess(catalog()) as access:
        assert [tool.name for tool in access.session("other").search("天气", limit=1)] == ["get_weather"]


async def test_an_access_left_open_exits_quietly():
    async with serving(catalog()) as url:
        command = [sys.executable, "-c", f"import toolwire; toolwire.SyncAccess({url!r}).search('weather')"]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
