import io
import json
import os
import re

from tests.support import http, invoke, item, served, write
from toolwire.cli import output

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
FORGED = "2030-01-01 00:00:00,000 ERROR forged"
BREAKS = ["\n", "\r", "\r\n", "\x0b", "\x0c", "\x1e", "\x85", "\u2028", "\u2029", "\x1b[2K\x1b[G", "\u202e"]
HOSTILE = "周会" + "".join(f"{mark}{FORGED}" for mark in BREAKS)

TOOLS = """
import logging, warnings
from toolwire import Service
logging.getLogger("shop").warning("正在启动")
logging.basicConfig(level=logging.INFO)
service = Service()
@service.tool(id="t1")
def note(text: str):
    logging.getLogger("shop").info("%s", text, extra={"order": 7, "ratio": float("nan"), "level": "theirs"})
@service.tool
async def crash(text: str):
    warnings.warn(text)
    raise ValueError(text + "\\ud800")
"""


def records_of(process):
    """Without the announcements, which are no log records."""
    return [line for line in process.log.splitlines() if not line.startswith(("Store", "Serving", "Console"))]


async def test_json_records_are_readable_and_name_their_call(tmp_path):
    not_utf8 = os.environ | {"PYTHONIOENCODING": "ascii"}
    with served(write(tmp_path / "tools.py", TOOLS), "--log-format", "json", env=not_utf8) as process:
        await invoke(process.url, item("note", {"text": HOSTILE}, requestId="请求"), traceId="mine")
        request = {"tool_id": "crash", "request_id": "r2", "call_params": {"text": HOSTILE}}
        headers = {"traceparent": f"00-{TRACE}-{SPAN}-01"}
        await http(f"{process.url}/function-call/invoke", request, headers=headers)
    records = [json.loads(line) for line in records_of(process)]
    assert '"message":"周会' in process.log
    assert (records[0]["message"], "request_id" in records[0]) == ("正在启动", False)
    noted, warned, crashed = [record for record in records if "request_id" in record]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\+00:00", noted.pop("time"))
    assert noted == {
        "level": "INFO",
        "logger": "shop",
        "message": HOSTILE,
        "pid": process.popen.pid,
        "tool": "t1",
        "caller": "(anonymous)",
        "request_id": "请求",
        "session_id": "s",
        "trace_id": "mine",
        "order": 7,
        "ratio": "nan",
    }
    assert (warned["logger"], warned["request_id"]) == ("py.warnings", "r2")
    assert (crashed["level"], crashed["trace_id"], crashed["span_id"]) == ("ERROR", TRACE, SPAN)
    assert f"ValueError: {HOSTILE}" in crashed["exception"]


async def test_in_text_no_caller_can_begin_a_line(tmp_path):
    with served(write(tmp_path / "tools.py", TOOLS)) as process:
        calls = [item(tool, {"text": HOSTILE}, requestId=f"\n{FORGED}") for tool in ("note", "crash")]
        await invoke(process.url, *calls)
    lines = records_of(process)
    assert all(re.match(r"[-\d]{10} [:,\d]{12} [A-Z]+ |  \| ", line) for line in lines)
    assert not any(line.startswith(FORGED) for line in lines)
    assert not set("\x1b\u202e") & set(process.log)
    assert any(line.endswith(" INFO 周会") for line in lines)
    assert "  | ValueError: 周会" in lines


def test_a_callers_text_forges_no_row_of_a_table(monkeypatch):
    monkeypatch.setattr(output, "_DATA", printed := io.StringIO())
    output.show_table(["KEY"], [["a\nb\u202ec\u2028d\te"]])
    assert printed.getvalue().split() == ["KEY", r"a\nb\u202ec\u2028d\te"]
