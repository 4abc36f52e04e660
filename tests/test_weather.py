import pytest
from aiohttp import web

from tests.support import free_port, http, mock, serving
from toolwire.examples.weather import create_service

VILLAGE = {"latitude": 30.7, "longitude": 108.6}
BEIJING = {"latitude": 39.9, "longitude": 116.4, "population": 18_960_744}
FAIR = {"weather_code": 0, "temperature_2m": 26.2, "wind_speed_10m": 15.0, "wind_direction_10m": 184}


def open_meteo(readings=FAIR, status=200):
    async def answer(request):
        if request.path == "/v1/search":
            return web.json_response(
                {"results": [VILLAGE, BEIJING]} if request.query["name"] == "北京" else {}
            )
        assert (request.path, request.query["latitude"], request.query["longitude"]) == (
            "/v1/forecast",
            "39.9",
            "116.4",
        )
        current = {name: readings[name] for name in request.query["current"].split(",")}
        return web.json_response({"current": current}, status=status)

    return mock(answer)


async def ask(api, city="北京"):
    request = {"request_id": "req_20260624_001", "tool_id": "query_weather", "call_params": {"city": city}}
    async with serving(create_service(api, f"{api}/")) as url:
        return (await http(f"{url}/function-call/invoke", request)).json


@pytest.mark.parametrize(
    ("readings", "report"),
    [
        ((0, 26.2, 15.0, 184), ("晴", "26℃", "南风3级")),
        ((73, -0.4, 40.0, 350), ("中雪", "0℃", "北风6级")),
        ((4, -7.8, 0.5, 90), ("天气代码4", "-8℃", "无风")),
    ],
)
async def test_readings_are_reported_in_chinese(readings, report):
    async with open_meteo(dict(zip(FAIR, readings, strict=True))) as api:
        response = await ask(api)
    assert response["data"] == dict(zip(("weather", "temperature", "wind"), report, strict=True))


async def test_an_unknown_city_is_a_business_failure():
    async with open_meteo() as api:
        response = await ask(api, "无此城")
    detail = response["error_detail"]
    assert (response["code"], detail["reason"], detail["error_field"]) == ("50001", "unknown_city", "city")


@pytest.mark.parametrize(
    ("readings", "status", "retryable"),
    [(FAIR, 503, True), (FAIR, 400, False), (FAIR | {"temperature_2m": None}, 200, True)],
)
async def test_no_reading_is_invented(readings, status, retryable):
    async with open_meteo(readings, status) as api:
        response = await ask(api)
    assert (response["code"], response["data"], response["error_detail"]["retryable"]) == (
        "50001",
        {},
        retryable,
    )


async def test_an_unreachable_api_is_told_so():
    response = await ask(f"http://127.0.0.1:{free_port()}")
    assert response["error_detail"]["reason"] == "weather_unavailable"
