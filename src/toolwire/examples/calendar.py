"""The calendar of GB/Z 185.7's Annex A, with its events in SQLite.

    toolwire serve toolwire.examples.calendar:service

The database is `calendar.db` in the current folder, or the file that `TOOLWIRE_CALENDAR_DB` names.
"""

import datetime
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from toolwire import Service


@dataclass
class Added:
    code: Annotated[int, Field(description="0 表示成功，非 0 表示失败")]
    message: Annotated[str, Field(description="执行结果描述")]


@dataclass
class Event:
    date: Annotated[datetime.date, Field(description="日程日期，格式：yyyy-MM-dd")]
    time: Annotated[str, Field(description="开始时间，格式：HH:mm")]
    event: Annotated[str, Field(description="日程内容")]


@dataclass
class Schedule:
    scheduleList: Annotated[list[Event], Field(description="当日日程，按开始时间排序")]


def create_service(database: Path) -> Service:
    service = Service("calendar")

    @contextmanager
    def transaction() -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
            connection.execute("CREATE TABLE IF NOT EXISTS events (date TEXT, time TEXT, event TEXT)")
            yield connection

    @service.tool(id="Aabbcc001", version="1.0")
    def add_schedule(
        date: datetime.date,
        event: Annotated[str, Field(min_length=1)],
        time: datetime.time = datetime.time(0),
    ) -> Added:
        """根据输入日期及事件添加日程

        Args:
            date: 事件日期，格式：yyyy-MM-dd
            event: 日程内容
            time: 开始时间，格式：HH:mm，默认值：00:00
        """
        start = time.isoformat("auto" if time.second or time.microsecond else "minutes")
        with transaction() as connection:
            connection.execute("INSERT INTO events VALUES (?, ?, ?)", (date.isoformat(), start, event))
        return Added(code=0, message="success")

    @service.tool(id="Aabbcc002", version="1.0", effect="read")
    def check_schedule(date: datetime.date) -> Schedule:
        """根据输入日期查询当日日程

        Args:
            date: 查询日期，格式：yyyy-MM-dd
        """
        with transaction() as connection:
            query = "SELECT time, event FROM events WHERE date = ? ORDER BY time, rowid"
            return Schedule([Event(date, *row) for row in connection.execute(query, (date.isoformat(),))])

    return service


service = create_service(Path(os.environ.get("TOOLWIRE_CALENDAR_DB", "calendar.db")))
