"""A Pydantic AI agent that reaches a Toolwire service through `/mcp`. It imports nothing of Toolwire's.

    pip install "pydantic-ai-slim[mcp,openai]"
    toolwire serve toolwire.examples.calendar:service
    python examples/pydantic_ai_mcp.py http://127.0.0.1:8185 MODEL "帮我添加一个明天早上 10 点参加会议的日程"

The model's client reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`. Set `TOOLWIRE_KEY` if the service has keys.
"""

import datetime
import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel


def main(url: str, model: str, request: str) -> None:
    agent = Agent(
        OpenAIChatModel(model),
        instructions=f"Today is {datetime.date.today():%A, %Y-%m-%d}.",
        toolsets=[MCPToolset(f"{url.rstrip('/')}/mcp", auth=os.environ.get("TOOLWIRE_KEY"))],
    )
    print(agent.run_sync(request).output)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
