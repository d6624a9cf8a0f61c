"""A real stream server on loopback, fed by FFmpeg, and `watch` and `serve` as processes."""

import json
import os
import queue
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

PASSWORD = "hunter2secret"
MEDIAMTX = shutil.which("mediamtx") or shutil.which(
    "mediamtx", path=Path(__file__).parents[1] / ".venv/programs/bin"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def memory_mb(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True)


class Server:
    """MediaMTX. Anyone may publish, and reading needs `PASSWORD`."""

    def __init__(self, folder):
        self.ports = {kind: free_port() for kind in ("rtsp", "rtmp", "hls", "srt")}
        self.publishers, self.process = {}, None
        self._settings = Path(folder, f"mediamtx-{self.ports['rtsp']}.yml")
        settings = {f"{kind}Address": f"127.0.0.1:{port}" for kind, port in self.ports.items()}
        settings |= {"logLevel": "error", "webrtc": False, "rtspTransports": ["tcp"]}
        settings |= {"hlsVariant": "mpegts", "paths": {"all_others": None}}
        settings["authInternalUsers"] = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ]
        self._settings.write_text(json.dumps(settings))

    def start(self):
        self.process = subprocess.Popen([MEDIAMTX, self._settings], stdout=subprocess.DEVNULL)
        until(lambda: all(is_listening(self.ports[kind]) for kind in ("rtsp", "rtmp", "hls")))

    def url(self, name, kind="rtsp"):
        place = f"127.0.0.1:{self.ports[kind]}"
        return {
            "rtsp": f"rtsp://viewer:{PASSWORD}@{place}/{name}",
            "rtmp": f"rtmp://{place}/{name}?user=viewer&pass={PASSWORD}",
            "hls": f"http://viewer:{PASSWORD}@{place}/{name}/index.m3u8",
            "srt": f"srt://{place}?streamid=read:{name}:viewer:{PASSWORD}",
        }[kind]

    def publish(self, names, video):
        """Play `video` in a loop to each of the `names`, separated by spaces."""
        self.unpublish(names)
        command = f"ffmpeg -v quiet -nostdin -re -stream_loop -1 -i {video}".split()
        for name in names.split():
            address = f"rtsp://127.0.0.1:{self.ports['rtsp']}/{name}"
            command += f"-c copy -f rtsp -rtsp_transport tcp -pkt_size 1400 {address}".split()
        self.publishers[names] = subprocess.Popen(command)

    def unpublish(self, names):
        if process := self.publishers.pop(names, None):
            process.kill()
            process.wait()

    def kill(self):
        for names in list(self.publishers):
            self.unpublish(names)
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


def stream_file(urls, path="named.toml", references=()):
    """Write a TOML file that gives each URL its name, and give the file's path."""
    tables = (
        f'[[streams]]\nname = "{name}"\nurl = "{url}"\n'
        + "reference = true\n" * (name in references)
        for name, url in urls.items()
    )
    Path(path).write_text("".join(tables))
    return path


class Watch:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "sportlens", "watch", *map(str, arguments)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*command, "--format=jsonl"], stdout=pipe, stderr=pipe, text=True
        )
        self.events, self.messages, self._coming, self._waiting = [], [], queue.Queue(), []
        self._readers = [
            threading.Thread(target=self._read_events),
            threading.Thread(target=lambda: self.messages.extend(self.process.stderr)),
        ]
        for reader in self._readers:
            reader.start()

    def _read_events(self):
        for line in self.process.stdout:
            self.events.append(json.loads(line))
            self._coming.put(self.events[-1])

    def expect(self, kind, stream="", seconds=90):
        """The next event of that kind, from a stream whose name starts with `stream`."""

        def find():
            assert self.process.poll() is None, self.messages
            while not self._coming.empty():
                self._waiting.append(self._coming.get())
            fits = (
                e for e in self._waiting if e["event"] == kind and e["stream"].startswith(stream)
            )
            return next(fits, None)

        self._waiting.remove(event := until(find, seconds))
        return event

    def memory_mb(self):
        return memory_mb(self.process)

    def processor_s(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        for reader in self._readers:
            reader.join()
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.stop(signal.SIGKILL)


@contextmanager
def served(*arguments, program=(sys.executable, "-m", "sportlens"), command="serve", port=None):
    """A client of `sportlens serve`, or of `review`."""
    port = port or free_port()
    with subprocess.Popen([*program, command, *arguments, f"--port={port}"]) as process:
        try:
            until(lambda: is_listening(port))
            address = f"http://127.0.0.1:{port}"
            with httpx.Client(base_url=address, timeout=90, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.kill()


@contextmanager
def web_site(folder="site"):
    handler = partial(SimpleHTTPRequestHandler, directory=Path(folder).resolve())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


class Receiver(ThreadingHTTPServer):
    """A webhook's other end. It answers with `status`, and keeps what it accepted."""

    def __init__(self):
        self.status, self.events, self.headers, self.tries = 200, [], None, 0
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, receiver.headers = receiver.status, self.headers
                receiver.tries += 1
                if status == 200:
                    receiver.events.append(event)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://hook:{PASSWORD}@127.0.0.1:{self.server_port}/events?token={PASSWORD}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
