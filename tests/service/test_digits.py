import json
from decimal import Decimal
from typing import Annotated

import pytest
from aiohttp import web
from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

from tests.support import echo_tool, http, logged, mock, run, service_of, serving, write
from toolwire import Access, Service, Tool
from toolwire.core.numbers import decode_with_long_numbers
from toolwire.core.values import digest
from toolwire.gateway.gateway import Gateway

LONG = ["12345678901234567.89", "0.100000000000000001", "-1.00000000000000000001", "1e-400"]


def service_taking(hint, **options):
    service, received = Service(**options), []

    def take(value):
        received.append(value)

    take.__annotations__ = {"value": hint}
    service.tool(take)
    return service, received


def bodies(arguments):
    """Each route with a message, written by hand since `json` would round the numbers."""
    item = f'{{"sessionId": "s", "toolInvokeList": [{{"toolId": "take", "toolInputParam": {arguments}}}]}}'
    params = f'{{"name": "take", "arguments": {arguments}}}'
    return [
        ("/gbz185", item),
        ("/gbz185", f'{{"operation": "tool.invoke", "payload": {item}}}'),
        ("/function-call/invoke", f'{{"tool_id": "take", "call_params": {arguments}}}'),
        ("/mcp", f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'),
    ]


@pytest.mark.parametrize(
    ("hint", "numbers"), [(Decimal, LONG), (float, ["0.1234567890123456789", "0.30000000000000004"])]
)
async def test_a_number_arrives_whole_by_every_route(hint, numbers):
    service, received = service_taking(hint)
    async with serving(service) as url, Access(url) as access:
        for number in numbers:
            text = f'{{"value": {number}}}'
            for route, body in bodies(text):
                await http(
                    url + route, body.encode(), headers={"Accept": "application/json, text/event-stream"}
                )
            for sent in (text, f"{{value: {number},}}", json.dumps(text), {"arguments": text}):
                await access.call("take", sent)
            assert [(type(value), value) for value in received] == [(hint, hint(number))] * 8
            received.clear()


class Line(BaseModel, strict=True):
    price: Decimal
    tax: Decimal = Decimal(0)
    weight: float = 0.0


@pytest.mark.parametrize("repair", [True, False])
@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (Decimal | None, "N", lambda number: number),
        (Decimal | int, "N", lambda number: number),
        (Annotated[Decimal, Field(gt=0, max_digits=19)], "N", lambda number: number),
        (Annotated[Decimal, WithJsonSchema({"type": "number"})], "N", lambda number: number),
        (Annotated[Decimal, BeforeValidator(str)], "N", lambda number: number),
        (dict[str, list[Decimal]], '{"a": [N, 2.5]}', lambda number: {"a": [number, Decimal("2.5")]}),
        (
            list[Line],
            '[{"price": N, "tax": "0.5", "weight": N}]',
            lambda number: [Line(price=number, tax=Decimal("0.5"), weight=float(number))],
        ),
        (dict, '{"a": N}', lambda number: {"a": float(number)}),
    ],
)
async def test_a_decimal_keeps_its_digits_at_any_depth(hint, sent, expected, repair):
    service, received = service_taking(hint, repair=repair)
    async with Access(service) as access:
        (await access.call("take", f'{{"value": {sent.replace("N", LONG[0])}}}')).unwrap()
    assert repr(received) == repr([expected(Decimal(LONG[0]))])
    assert LONG[0] in logged(service)[0]["arguments"]


async def test_digits_survive_repair_and_context(connect):
    service, received = service_taking(
        Annotated[list[Decimal], Field(default=[], json_schema_extra={"x-from-context": True})]
    )
    access, number = await connect(service), decode_with_long_numbers(LONG[0])
    for value in (f"[{LONG[0]}]", number, [number], [Decimal(LONG[0])]):
        await access.call("take", {"value": value})
    await access.session("s", context={"value": [number]}).call("take", {})
    assert received == [[Decimal(LONG[0])]] * 5


@pytest.mark.parametrize(
    ("hint", "sent", "advice"),
    [
        (int, "2.00000000000000000001", "expected an integer"),
        (list[int], "[1e-400]", "expected an integer"),
        (list[Decimal], "[0.1, 0.100000000000000001]", "as a string"),
        (Annotated[Decimal, Field(le=1)], "1.00000000000000000001", "less than or equal to 1"),
        (Decimal, '0.1, "value": 0.100000000000000001', "given twice"),
        (float, f'"{LONG[0]}"', "expected a number"),
        (float, "1e999", "out of range"),
        (float, "1e-99999999999999999999", "out of range"),
    ],
)
async def test_a_number_that_would_lose_digits_is_refused(hint, sent, advice):
    service, received = service_taking(hint)
    async with serving(service) as url, Access(url) as access:
        assert advice in (await access.call("take", f'{{"value": {sent}}}')).message
        if advice != "given twice":
            route, body = bodies(f'{{"value": {sent}}}')[2]
            assert advice in (await http(url + route, body.encode())).json["message"]
    assert not received


async def test_a_handler_gets_floats_and_a_bound_holds_without_a_type():
    async def kind(arguments, ctx):
        return type(arguments["value"]).__name__

    schema = {"type": "object", "properties": {"value": {"maximum": 5}}}
    output = {"type": "object", "properties": {"value": {"type": "number"}}}
    service = service_of(
        Tool(name="kind", input_schema=schema, handler=kind),
        echo_tool(schema=schema, output_schema=output, fill_defaults=False),
    )
    async with Access(service) as access:
        small, large = ({"value": decode_with_long_numbers(number)} for number in (LONG[1], LONG[0]))
        assert (await access.call("kind", small)).data == {"result": "float"}
        assert str((await access.call("echo", small)).data["value"]) == LONG[1]
        assert (await access.call("echo", large)).error.reason == "invalid_arguments"


def test_a_stored_claim_knows_a_long_number_as_before():
    text = f'{{"b": [{", ".join(LONG)}], "a": 1.10}}'
    assert digest(decode_with_long_numbers(text)) == digest(json.loads(text))


def test_the_call_command_keeps_digits(tmp_path):
    source = """
        from decimal import Decimal
        from toolwire import Service

        service = Service()

        @service.tool
        def pay(amount: Decimal, parts: list[Decimal]) -> list[Decimal]:
            return [amount, *parts]
    """
    done = run("call", write(tmp_path / "pay.py", source), "pay", f"amount={LONG[0]}", f"parts=[{LONG[1]}]")
    assert json.loads(done.stdout) == LONG[:2]


async def test_a_gateway_forwards_every_digit(tmp_path):
    seen = []

    async def backend(request):
        seen.append(f"{request.query_string} {await request.text()}")
        return web.json_response({})

    number = {"type": "number"}
    body = {"content": {"application/json": {"schema": {"type": "object", "properties": {"sum": number}}}}}
    fee = {"name": "fee", "in": "query", "schema": number}
    pay = {"post": {"operationId": "pay", "parameters": [fee], "requestBody": body}}
    write(tmp_path / "api.json", json.dumps({"openapi": "3.1.0", "paths": {"/pay": pay}}))
    service, received = service_taking(Decimal)
    async with mock(backend) as api, serving(service) as url:
        settings = f"""
            sources.api = {{ openapi = "api.json", base_url = "{api}" }}
            sources.standard.gbz185 = "{url}/gbz185"
            sources.mcp.mcp = "{url}/mcp"
        """
        async with Gateway(write(tmp_path / "toolwire.toml", settings)) as gateway, Access(gateway) as access:
            (await access.call("api.pay", f'{{"sum": {LONG[0]}, "fee": {LONG[1]}}}')).unwrap()
            for tool in ("standard.take", "mcp.take"):
                (await access.call(tool, f'{{"value": {LONG[0]}}}')).unwrap()
    assert seen == [f'fee={LONG[1]} {{"sum":{LONG[0]}}}']
    assert received == [Decimal(LONG[0])] * 2


class Transfer(BaseModel):
    amount: Decimal
    fee: int = 0


async def test_strict_mode_s_padding_is_removed_beside_a_long_number():
    service, received = service_taking(Transfer | Line)
    function = {"name": "take", "arguments": f'{{"value": {{"amount": {LONG[0]}, "fee": null}}}}'}
    message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
    async with Access(service) as access:
        assert (await access.export("openai", strict=True))[0]["function"]["strict"] is True
        await access.run_tool_calls({"choices": [{"finish_reason": "tool_calls", "message": message}]})
    assert received == [Transfer(amount=Decimal(LONG[0]))]
