"""A way to PostgreSQL that can hang, and can lose or delay a commit."""

import asyncio
from contextlib import closing, suppress

from tests.faults.rig import HOST
from tests.support import free_port

_CLAIM = b"INSERT INTO toolwire_claims"


class DatabaseProxy:
    def __init__(self, postgres):
        self._upstream_port = postgres.port
        self._port = free_port()
        self.url = postgres.new_database().replace(f":{postgres.port}/", f":{self._port}/")
        self.url += "?sslmode=disable&gssencmode=disable"
        self.flowing = asyncio.Event()
        """While it is clear, connections are accepted and nothing is passed on, as by a stopped process."""
        self.flowing.set()
        self.at_commit = None
        """Awaited in place of the next commit of a claim, with functions that send it and cut the client off."""
        self._relays = set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, HOST, self._port)
        return self

    async def __aexit__(self, *exception):
        self._listener.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, from_client, to_client):
        self._relays.add(asyncio.create_task(self._relay(from_client, to_client)))

    async def _relay(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection(HOST, self._upstream_port)
        answers = asyncio.create_task(self._answer(from_server, to_client))
        self._relays.add(answers)
        is_claiming = False
        with closing(to_server), closing(to_client), suppress(OSError):
            while data := await from_client.read(1 << 16):
                await self.flowing.wait()
                is_claiming = _CLAIM in data or (is_claiming and b"BEGIN" not in data)
                if is_claiming and b"COMMIT" in data and self.at_commit:
                    fault, self.at_commit = self.at_commit, None
                    answers.cancel()
                    await fault(lambda data=data: to_server.write(data), to_client.close)
                    return
                to_server.write(data)

    async def _answer(self, from_server, to_client):
        with suppress(OSError):
            while data := await from_server.read(1 << 16):
                await self.flowing.wait()
                to_client.write(data)
        to_client.close()
