"""A real HTTP server on 127.0.0.1 that misbehaves to order."""

import base64
import http.server
import os
import select
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from cifarkit._core.known_sets import catalog


@dataclass
class Answer:
    """By default: the file, or the range of it that was asked for, with an ETag."""

    status: int | None = None  # Instead of the file: this status, with `body`.
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    ranges: bool = True
    validator: str | None = "ETag"
    framing: str = "length"  # Or "chunked", or "close", where the connection's end is the body's.
    cut: int | None = None  # After this many bytes of the body, hang up,
    stall: int | None = None  # or fall silent,
    slow: int = 0  # or go on at `rate` bytes a second.
    rate: float | None = None
    endless: bool = False  # Zeros follow the body.
    late: float = 0  # Seconds between the headers and the body.
    raw: object = None  # Instead of all this: called with the handler.


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.close_connection = True
        if not self.admitted():
            return
        answer = self.server.next_answer(self)
        with suppress(ConnectionError):
            if answer.raw:
                answer.raw(self)
            else:
                self.reply(answer)

    def do_CONNECT(self):
        """As a proxy for https. For http, a proxy just gets a GET with the whole URL."""
        self.close_connection = True
        if not self.admitted():
            return
        self.server.next_answer(self)
        port = int(self.path.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as onward, suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            other = {self.connection: onward, onward: self.connection}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[end].sendall(data)

    def admitted(self):
        login = self.server.proxy_login
        if login and self.headers["Proxy-Authorization"] != basic(login):
            self.reply(Answer(407))
            return False
        return True

    def reply(self, answer):
        status, headers, body = answer.status, {}, answer.body
        if status is None:
            status, headers, body = self.file(answer)
        self.send_response(status)
        framing = {
            "length": {"Content-Length": len(body)},
            "chunked": {"Transfer-Encoding": "chunked"},
            "close": {},
        }[answer.framing]
        for name, value in (headers | framing | {"Connection": "close"} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.server.closing.wait(answer.late)
        self.send_body(answer, body)

    def file(self, answer):
        path = self.server.root / urlsplit(self.path).path.lstrip("/")
        if not path.is_file():
            return 404, {}, b"<html>Not found"
        status = path.stat()
        stamps = {"ETag": f'"{status.st_mtime_ns}"', "Last-Modified": time.ctime(status.st_mtime)}
        headers = {answer.validator: stamps[answer.validator]} if answer.validator else {}
        if not (answer.ranges and self.headers["Range"]):
            return 200, headers, Slice(path, 0)
        start, size = int(self.headers["Range"][len("bytes=") : -1]), status.st_size
        if start >= size:
            return 416, {"Content-Range": f"bytes */{size}"}, b""
        headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        return 206, headers, Slice(path, start)

    def send_body(self, answer, body):
        stop = next((n for n in (answer.cut, answer.stall) if n is not None), None)
        end, at = len(body) if stop is None else min(stop, len(body)), 0
        while at < end:
            slow, step = answer.rate and at >= answer.slow, 1 << 20
            if answer.rate:
                step = max(1, int(answer.rate / 50)) if slow else min(step, answer.slow - at)
            piece = body[at : min(at + step, end)]
            self.send(piece, answer)
            at += len(piece)
            if slow and self.server.closing.wait(len(piece) / answer.rate):
                return
        while answer.endless and not self.server.closing.is_set():
            self.send(bytes(1 << 16), answer)
        if answer.stall is not None and at < len(body):
            self.server.stalled.set()
            self.server.closing.wait()
        if answer.framing == "chunked" and at == len(body):
            self.send(b"", answer)

    def send(self, piece, answer):
        self.server.pieces.append(len(piece))
        chunked = answer.framing == "chunked"
        self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if chunked else piece)

    def log_message(self, *args):
        pass


class Slice:
    """The rest of a file, read as it is sliced."""

    def __init__(self, path, start):
        self.path, self.start, self.size = path, start, path.stat().st_size - start

    def __len__(self):
        return self.size

    def __getitem__(self, span):
        with self.path.open("rb") as file:
            file.seek(self.start + span.start)
            return file.read(span.stop - span.start)


class Server(http.server.ThreadingHTTPServer):
    """Serves the folder `root` at `url`. The next answers come from `script`, and then `usual`."""

    request_queue_size = 64

    def __init__(self, root, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.root = Path(root)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.script, self.usual, self.proxy_login = [], Answer(), None
        self.asked, self.headers, self.pieces = [], [], []
        self.closing, self.stalled = threading.Event(), threading.Event()
        self._lock = threading.Lock()

    def next_answer(self, handler):
        with self._lock:
            self.asked.append(handler.path)
            self.headers.append(handler.headers)
            return self.script.pop(0) if self.script else self.usual

    @property
    def sent(self):
        """Bytes of bodies."""
        return sum(self.pieces)

    @property
    def starts(self):
        """Where in its file each request asked to begin."""
        return [int(h.get("Range", "bytes=0-")[len("bytes=") : -1]) for h in self.headers]

    def hub(self, name):
        """The folder that stands for the Hub's repository at its pinned revision."""
        hosts = catalog.ENTRIES[name].hosts
        return self.root / f"datasets/{hosts.hub_repo}/resolve/{hosts.hub_revision}"


@contextmanager
def serving(root, tls=None):
    with Server(root, tls) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def closed_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}"


def touch_later(path):
    """So that its validators change, however coarse the clock."""
    os.utime(path, (path.stat().st_mtime + 10,) * 2)
