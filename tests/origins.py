"""A web server on loopback that plays drawn HLS in the awkward ways of real origins."""

import re
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import until


class Site(ThreadingHTTPServer):
    """`pages` gives each path's bytes, its status, or a function of the request that gives either.

    A function may also give a status with headers. `asked` lists the requests. The server's
    clock is `clock_error_s` ahead of ours.
    """

    request_queue_size = 256
    clock_error_s = 0

    def __init__(self, pages=None, certificate=None, ranges=True):
        self.pages, self.asked, self.sent, self.ranges = dict(pages or {}), [], 0, ranges
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def count(self, path):
        return sum(asked.path.startswith(path) for asked in self.asked)

    def wait_for_more(self, path, count):
        wanted = self.count(path) + count
        until(lambda: self.count(path) >= wanted)

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.asked.append(self)
        page = site.pages.get(self.path.partition("?")[0], 404)
        page = page(self) if callable(page) else page
        page = (200, {}, page) if isinstance(page, bytes) else page
        status, headers, body = (page, {}, b"") if isinstance(page, int) else page
        headers = headers | ({"Accept-Ranges": "bytes"} if site.ranges else {})
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if status == 200 and wanted and site.ranges:
            body = body[int(wanted[1]) : int(wanted[2] or len(body)) + 1]
            status = 206 if body else 416
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        site.sent += len(body)
        with suppress(OSError):
            self.wfile.write(body)

    def date_time_string(self, _=None):
        return super().date_time_string(time.time() + self.server.clock_error_s)

    def log_message(self, *_):
        pass


def live(entry, seconds=1.0, head=""):
    """Make the page of a live playlist. `entry` gives the lines of each segment by its number."""
    start = time.monotonic()

    def page(_):
        last = int((time.monotonic() - start) / seconds) + 2
        lines = [
            f"#EXTM3U\n#EXT-X-TARGETDURATION:{seconds:.0f}\n#EXT-X-MEDIA-SEQUENCE:{last - 2}",
            head,
        ]
        for number in range(last - 2, last + 1):
            *tags, address = entry(number).split("\n")
            lines += [*tags, f"#EXTINF:{seconds},", address]
        return 200, {"Content-Type": "text/html"}, "\n".join(lines).encode()

    return page


def master(*variants):
    lines = (f"#EXT-X-STREAM-INF:{about}\n{address}\n" for about, address in variants)
    return f"#EXTM3U\n{''.join(lines)}".encode()


def certificate(name):
    """Write a self-signed certificate for loopback, with its key."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout - -out -"
    made = subprocess.run(f"{command} {names}".split(), check=True, capture_output=True)
    (path := Path(f"{name}.pem").resolve()).write_bytes(made.stdout)
    return path
