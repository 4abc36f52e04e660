"""The function-call contract's weather tool, declared from its ToolMeta document, with Open-Meteo's readings.

    toolwire serve toolwire.examples.weather:service

Open-Meteo needs no key. `TOOLWIRE_GEOCODING_URL` and `TOOLWIRE_FORECAST_URL` replace its two base URLs.
"""

import bisect
import os
from typing import Any, TypeVar

import aiohttp
import msgspec

from toolwire import Context, Service, ToolError, tool_from_meta

META = {
    "tool_id": "query_weather",
    "tool_name": "queryWeather",
    "tool_desc": "根据城市名称查询当日实时天气，支持国内主流城市，仅可查询当日天气，无法查询未来天气",
    "version": "1.0.0",
    "authority": "common",
    "params_schema": {
        "city": {
            "type": "string",
            "required": True,
            "description": "需要查询的城市名称，如北京、上海",
            "format": "中文城市名",
        }
    },
    "result_schema": {"weather": "string", "temperature": "string", "wind": "string"},
}

# By WMO weather code.
_CONDITIONS = {
    0: "晴", 1: "少云", 2: "多云", 3: "阴", 45: "雾", 48: "冻雾",
    51: "毛毛雨", 53: "毛毛雨", 55: "毛毛雨", 56: "冻毛毛雨", 57: "冻毛毛雨",
    61: "小雨", 63: "中雨", 65: "大雨", 66: "冻雨", 67: "冻雨",
    71: "小雪", 73: "中雪", 75: "大雪", 77: "米雪",
    80: "阵雨", 81: "阵雨", 82: "强阵雨", 85: "阵雪", 86: "强阵雪",
    95: "雷阵雨", 96: "雷阵雨伴有冰雹", 99: "雷阵雨伴有冰雹",
}  # fmt: skip
_DIRECTIONS = ("北", "东北", "东", "东南", "南", "西南", "西", "西北")
# The speeds in m/s at which Beaufort forces 1 to 12 begin.
_FORCES = (0.3, 1.6, 3.4, 5.5, 8.0, 10.8, 13.9, 17.2, 20.8, 24.5, 28.5, 32.7)
_TIMEOUT = aiohttp.ClientTimeout(total=10)

Answer = TypeVar("Answer")


class Place(msgspec.Struct):
    latitude: float
    longitude: float
    population: int = 0


class Places(msgspec.Struct):
    results: list[Place] = []


class Readings(msgspec.Struct):
    """In Open-Meteo's default units: ℃, km/h, and the degrees that the wind comes from."""

    weather_code: int
    temperature_2m: float
    wind_speed_10m: float
    wind_direction_10m: float


class Forecast(msgspec.Struct):
    current: Readings


def create_service(geocoding_url: str, forecast_url: str) -> Service:
    async def query_weather(arguments: dict[str, Any], ctx: Context) -> dict[str, str]:
        city = arguments["city"].strip()
        async with aiohttp.ClientSession(timeout=_TIMEOUT, raise_for_status=True) as session:
            places = await _get(session, geocoding_url, "/v1/search", Places, name=city, language="zh")
            if not places.results:
                raise ToolError(f"未找到城市“{city}”，请检查城市名称", reason="unknown_city", field="city")
            # Villages share their names with cities.
            place = max(places.results, key=lambda place: place.population)
            forecast = await _get(
                session,
                forecast_url,
                "/v1/forecast",
                Forecast,
                latitude=place.latitude,
                longitude=place.longitude,
                current=",".join(Readings.__struct_fields__),
            )
        return _report(forecast.current)

    service = Service("weather")
    service.add(tool_from_meta(META, query_weather, effect="read"))
    return service


async def _get(
    session: aiohttp.ClientSession, base: str, path: str, answer: type[Answer], **query: str | float
) -> Answer:
    try:
        async with session.get(base.rstrip("/") + path, params=query) as response:
            return msgspec.json.decode(await response.read(), type=answer)
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
        refused = (
            isinstance(error, aiohttp.ClientResponseError) and error.status < 500 and error.status != 429
        )
        raise ToolError(
            "未能从天气服务取得数据", reason="weather_unavailable", retryable=not refused
        ) from error


def _report(now: Readings) -> dict[str, str]:
    force = bisect.bisect_right(_FORCES, round(now.wind_speed_10m / 3.6, 1))
    direction = _DIRECTIONS[round(now.wind_direction_10m / 45) % len(_DIRECTIONS)]
    return {
        "weather": _CONDITIONS.get(now.weather_code, f"天气代码{now.weather_code}"),
        "temperature": f"{round(now.temperature_2m)}℃",
        "wind": f"{direction}风{force}级" if force else "无风",
    }


service = create_service(
    os.environ.get("TOOLWIRE_GEOCODING_URL", "https://geocoding-api.open-meteo.com"),
    os.environ.get("TOOLWIRE_FORECAST_URL", "https://api.open-meteo.com"),
)
