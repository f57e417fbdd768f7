"""A network between a daemon and its PostgreSQL that a test can slow down, cut and count."""

import asyncio
import threading
import time
from contextlib import suppress

IDLE = b"Z\0\0\0\x05I"  # PostgreSQL ends an answer so when no transaction is open.


class Relay:
    """Listens on loopback, and passes each connection on to `target_port` there.

    `delay` is the seconds that it adds to a round trip. While `is_silent`, nothing passes.
    `round_trips` counts them all, and `transactions` lists how many each ended transaction took.
    """

    def __init__(self, target_port, delay=0.0):
        self.target_port, self.delay, self.is_silent = target_port, delay, False
        self.round_trips, self.transactions = 0, []
        self._writers, self._started = set(), threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()
        self._started.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def url(self, direct_url):
        return direct_url.replace(f":{self.target_port}/", f":{self.port}/")

    def cut(self):
        """Break the connections that are open, and drop what is on its way. New ones work."""
        self._loop.call_soon_threadsafe(self._abort_all)

    def close(self):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _abort_all(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        self._started.set()
        await self._closing.wait()
        server.close()
        self._abort_all()

    async def _connect(self, from_client, to_client):
        writers, trips, is_asking = {to_client}, 0, False

        def on_question(data):
            nonlocal trips, is_asking
            if not is_asking:
                self.round_trips, trips, is_asking = self.round_trips + 1, trips + 1, True

        def on_answer(data):
            nonlocal trips, is_asking
            is_asking = False
            if data.endswith(IDLE):
                self.transactions.append(trips)
                trips = 0

        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target_port)
            writers.add(to_server)
            self._writers |= writers
            await asyncio.gather(
                self._carry(from_client, to_server, on_question),
                self._carry(from_server, to_client, on_answer),
            )
        self._writers -= writers
        for writer in writers:
            writer.close()

    async def _carry(self, reader, writer, count):
        """Reading goes on during the delay, so a large message is delayed only once."""
        on_the_way = asyncio.Queue()

        async def receive():
            with suppress(OSError):
                while data := await reader.read(1 << 18):
                    count(data)
                    on_the_way.put_nowait((time.monotonic() + self.delay / 2, data))
            on_the_way.put_nowait((0, b""))

        async def deliver():
            while not writer.is_closing():
                arrival, data = await on_the_way.get()
                await asyncio.sleep(arrival - time.monotonic())
                while self.is_silent:
                    await asyncio.sleep(0.01)
                if not data:
                    writer.close()
                elif not writer.is_closing():
                    writer.write(data)

        await asyncio.gather(receive(), deliver())
