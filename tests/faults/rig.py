"""Lost replies, killed servers, and a ledger that tells what really happened.

Nothing here depends on the kind of store, the number of servers, or what stands between them and the proxy.
A seed fixes the choices made; what each one hits still depends on timing.
"""

import asyncio
import os
import random
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tests.support import Process, free_port

HOST = "127.0.0.1"
SERVICE = Path(__file__).with_name("ledger_service.py")


class Ledger:
    """The tool's effects, in a file that the store knows nothing of."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def effects(self):
        """How often each write happened."""
        return Counter(map(int, self.path.read_bytes().split()))


class RestartableServer:
    """`toolwire serve` with the ledger's tool, always on the same port and store."""

    def __init__(self, store, ledger, *, clock_skew=0):
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.kills = 0
        self._store = store
        self._environment = os.environ | {
            "TOOLWIRE_FAULT_LEDGER": str(ledger.path),
            "TOOLWIRE_FAULT_CLOCK": str(clock_skew),
        }

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exception):
        self._process.kill()

    async def start(self):
        starting = asyncio.create_task(asyncio.to_thread(self._spawn))
        try:
            await asyncio.shield(starting)
        finally:
            await starting  # a thread cannot be cancelled, and its process must not be orphaned

    def kill(self):
        """SIGKILL."""
        assert self._process.popen.poll() is None, f"the server died by itself:\n{self._process.log}"
        self._process.kill()
        self.kills += 1

    async def terminate(self):
        """SIGTERM. Returns the exit status."""
        self._process.popen.terminate()
        return await asyncio.to_thread(self._process.popen.wait, 25)

    def _spawn(self):
        self._process = Process(SERVICE, "--store", self._store, port=self.port, env=self._environment)


@asynccontextmanager
async def together(*servers):
    """Starts them all at once."""
    async with AsyncExitStack() as stack:
        async with asyncio.TaskGroup() as group:
            for server in servers:
                group.create_task(stack.enter_async_context(server))
        yield servers


class LossyProxy:
    """Forwards every request whole, and loses a share of the replies to calls."""

    def __init__(self, upstream_port, *, loss, seed):
        self.drops = Counter()
        """By when the caller was cut off: before the reply was ready, in place of it, or partway through it."""
        self._port = free_port()
        self.url = f"http://{HOST}:{self._port}"
        self._upstream_port = upstream_port
        self._loss = loss
        self._random = random.Random(seed)
        self._relays = set()

    async def __aenter__(self):
        await self._listen()
        return self

    async def __aexit__(self, *exception):
        self._listener.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    @asynccontextmanager
    async def refusing(self):
        """Takes no new connection meanwhile. Only a refusal proves to a caller that its write did not run."""
        self._listener.close()
        yield
        await self._listen()

    async def _listen(self):
        self._listener = await asyncio.start_server(self._accept, HOST, self._port)

    def _accept(self, from_caller, to_caller):
        relay = asyncio.create_task(self._relay(from_caller, to_caller))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, from_caller, to_caller):
        with closing(to_caller), suppress(OSError, asyncio.IncompleteReadError):
            while True:
                request = await _read_message(from_caller)
                from_server, to_server = await asyncio.open_connection(HOST, self._upstream_port)
                with closing(to_server):
                    to_server.write(request)
                    if request.startswith(b"GET /gbz185/updates"):
                        while events := await from_server.read(1 << 16):
                            to_caller.write(events)
                        return
                    if b'"toolInvokeList"' in request and self._random.random() < self._loss:
                        await self._lose_reply(from_server, to_caller)
                        return
                    to_caller.write(await _read_message(from_server))

    async def _lose_reply(self, from_server, to_caller):
        when = self._random.choice(["before", "in place", "partway"])
        if when == "before":
            to_caller.close()  # so that the resend may meet the write still running
        reply = await _read_message(from_server)
        if when == "partway":
            to_caller.write(reply[: self._random.randrange(1, len(reply))])
        self.drops[when] += 1  # only now is it certain that the server got the request


async def _read_message(stream):
    """One HTTP message. Apart from the update stream, Toolwire always states a body's length."""
    head = await stream.readuntil(b"\r\n\r\n")
    _, stated, rest = head.lower().partition(b"\r\ncontent-length:")
    return head + await stream.readexactly(int(rest.split()[0]) if stated else 0)


async def write_through_crashes(access, crash, *, writes, crashes, seed, writers=16):
    """Each write's result, by its number. `crash()` is awaited `crashes` times, while writes are in flight."""
    chance = random.Random(seed)
    pauses = [chance.uniform(0, 0.04) for _ in range(writes)]
    stretch = writes / (crashes + 1)
    moments = {int(stretch * (nth + chance.uniform(0.75, 1.25))) for nth in range(crashes)}
    numbers, results, crashing = iter(range(writes)), {}, asyncio.Lock()

    async def write(share):
        for number in share:
            if number in moments:
                async with crashing:
                    for nth in range(1, 5):
                        group.create_task(write_late(nth * 0.05))
                    await crash()
            results[number] = await access.call("record", {"number": number, "pause": pauses[number]})

    async def write_late(delay):
        """A crash leaves every writer waiting on a write in doubt, so others must begin during the outage."""
        await asyncio.sleep(delay)
        await write(islice(numbers, 1))

    async with asyncio.TaskGroup() as group:
        for _ in range(writers):
            group.create_task(write(numbers))
    return results


class Verdict(NamedTuple):
    counts: Counter
    violations: list


def judge(results, effects):
    """Holds what callers were told against what the ledger shows."""
    counts, violations = Counter(), [f"{number} was never sent" for number in effects.keys() - results.keys()]
    for number, result in results.items():
        report, times = _report(number, result), effects[number]
        if times not in _TIMES_ALLOWED.get(report, ()):
            violations.append(f"{number} happened {times} times and was reported as {report}: {result}")
        counts[report] += 1
        counts["replayed"] += result.replayed
        counts["unknown, and happened"] += report == "unknown" and times > 0
    return Verdict(counts, violations)


_TIMES_ALLOWED = {"successful": {1}, "not run": {0}, "unknown": {0, 1}}


def _report(number, result):
    if result.success:
        return "successful" if result.data == {"number": number} else "another write's success"
    if result.error.executed == "unknown":
        # The key was Access's own, so a caller who took this advice would write under a new one.
        return "unknown, yet safe to repeat" if result.error.retryable else "unknown"
    return "not run" if result.error.executed == "no" else "run and failed"
