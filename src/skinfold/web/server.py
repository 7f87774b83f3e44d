"""`skinfold serve`."""

import contextlib
import re
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import uvicorn

from skinfold.errors import InputError
from skinfold.model.predictor import load_model
from skinfold.web.app import create_app
from skinfold.web.guards import is_loopback


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn would wait for each request. One that loses its connection stops at once."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def serve(run: str | Path, port: int = 8000, host: str = "127.0.0.1", token: str | None = None) -> None:
    """Serve a model until Ctrl-C. Any address but loopback needs a token, and gets a random one if none is given."""
    if token is not None and not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise InputError("A token needs 16 or more letters, digits, or any of . _ ~ -")
    model = load_model(run)
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        token = token or (None if is_loopback(address) else secrets.token_urlsafe(24))
        name = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
        config = uvicorn.Config(
            create_app(model, token), log_level="error", access_log=False, lifespan="off", server_header=False
        )
        # Browsers do not send what follows a #, so the token is in no log on the way.
        print(f"Open http://{name}:{port}/{f'#token={token}' if token else ''}  (Ctrl-C stops)", flush=True)
        if not is_loopback(address):
            print("Images and the token cross the network unencrypted. Use a network that you trust.", flush=True)
        _run(_Server(config), listener)


def _run(server: uvicorn.Server, listener: socket.socket) -> None:
    """In a thread, since a notebook's own already has an event loop."""
    with ThreadPoolExecutor(1) as thread, contextlib.suppress(KeyboardInterrupt):
        running = thread.submit(server.run, [listener])
        try:
            while not wait([running], 0.2).done:  # on Windows, Ctrl-C does not end an endless wait
                pass
        finally:
            server.should_exit = server.force_exit = True
        running.result()


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0].rstrip(".")
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer would wait 40 ms for an ACK
    return listener
