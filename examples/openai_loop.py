"""A plain loop on the OpenAI SDK, whose tools come from a Toolwire service.

    toolwire serve toolwire.examples.calendar:service
    python examples/openai_loop.py http://127.0.0.1:8185 MODEL "帮我添加一个明天早上 10 点参加会议的日程"

The SDK reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`. Set `TOOLWIRE_KEY` if the service has keys.
"""

import datetime
import os
import sys

from openai import OpenAI

from toolwire import SyncAccess

MAX_STEPS = 10


def main(url: str, model: str, request: str) -> None:
    messages = [
        {"role": "system", "content": f"Today is {datetime.date.today():%A, %Y-%m-%d}."},
        {"role": "user", "content": request},
    ]
    with OpenAI() as client, SyncAccess(url, key=os.environ.get("TOOLWIRE_KEY")) as access:
        for _ in range(MAX_STEPS):
            reply = client.chat.completions.create(
                model=model, messages=messages, tools=access.export("openai")
            )
            message = reply.choices[0].message
            results = access.run_tool_calls(reply)
            if not results:
                print(message.content)
                return
            messages += [message.to_dict(), *results]  # whole, since some providers want their reasoning back
    sys.exit(f"The model had no answer after {MAX_STEPS} steps.")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
