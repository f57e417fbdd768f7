"""A program that notes when each request arrives. GET /arrivals hands the times over."""

import asyncio
import json
import time

arrivals = []


class Receiver(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        body = b"ok"
        if data.startswith(b"GET /arrivals"):
            body = json.dumps(arrivals).encode()
            arrivals.clear()
        else:
            arrivals.append(time.time())
        self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


async def serve():
    server = await asyncio.get_running_loop().create_server(Receiver, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(serve())
