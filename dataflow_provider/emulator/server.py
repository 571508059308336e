"""uvicorn on loopback in a thread, made to start and stop at once."""

import asyncio
import socket
import struct
import threading
from concurrent.futures import Future

import uvicorn
from starlette.types import ASGIApp


class Server(uvicorn.Server):
    """uvicorn's own loop looks for the order to stop ten times a second, then waits for its clients."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                timeout_keep_alive=3600,
            )
        )
        self._socket = socket.create_server(("127.0.0.1", port), backlog=self.config.backlog)
        # Accepted sockets inherit this. Without it, each answer on a kept connection stalls for 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        self._loop: Future[asyncio.AbstractEventLoop] = Future()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="dataflow-emulator", daemon=True)

    def start(self) -> None:
        self._thread.start()
        self._loop.result()

    def stop(self) -> None:
        self._loop.result().call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def reset_connection(self, client_port: int) -> None:
        for connection in list(self.server_state.connections):
            if connection.transport.get_extra_info("peername") == ("127.0.0.1", client_port):
                no_linger = struct.pack("ii", 1, 0)  # Makes the close a TCP reset.
                raw = connection.transport.get_extra_info("socket")
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
                connection.transport.abort()

    async def main_loop(self) -> None:
        self._loop.set_result(asyncio.get_running_loop())
        await self._stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        await asyncio.sleep(0)  # Lets connections that were just accepted register.
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.gather(*self.server_state.tasks)

    def _run(self) -> None:
        try:
            asyncio.run(self.serve([self._socket]))
        except BaseException as error:
            if self._loop.done():
                raise
            self._loop.set_exception(error)
