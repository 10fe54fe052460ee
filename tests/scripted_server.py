"""A loopback server that speaks the chat completions API and misbehaves on cue."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MappingProxyType


def completion(text="ANSWER: 7", finish_reason="stop", logprobs=True):
    words = [word if n == 0 else f" {word}" for n, word in enumerate(text.split(" "))]
    candidates = [{"token": "x", "logprob": value} for value in (-3.0, -0.5, -1.5, -4.0, -5.0, -6.0)]
    content = [{"token": word, "logprob": -0.5, "top_logprobs": candidates} for word in words]
    choice = {"message": {"content": text}, "finish_reason": finish_reason}
    return {"choices": [choice | {"logprobs": {"content": content} if logprobs else None}]}


def listing(owner="test", **fields):
    return {"data": [{"id": "m", "owned_by": owner} | fields]}


def refusal(message, status=400):
    return status, {"error": {"message": message}}


class Handler(BaseHTTPRequestHandler):
    extra_headers = MappingProxyType({"Retry-After-Ms": "1"})

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.act(self.server.metrics() if self.path == "/metrics" else self.server.listing())

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if route := server.routes.get(self.path):
            self.act(route(body))
            return
        with server.lock:
            server.requests.append(body)
            action = server.script.pop(0) if server.script else None
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        time.sleep(server.delay)
        action = action or server.answer(body)
        if action == "hang":
            server.stopping.wait()
        with server.lock:
            server.open -= 1
        self.act(action)

    def act(self, action):
        if isinstance(action, int):
            self.reply(action, {"error": {"message": f"scripted, for {self.headers['Authorization']}"}})
        elif isinstance(action, tuple):
            self.extra_headers = action[2] if action[2:] else self.extra_headers
            self.reply(*action[:2])
        elif isinstance(action, dict | list | bytes):
            self.reply(200, action)

    def reply(self, status, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            for name, value in self.extra_headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def scripted(script=(), answer=lambda body: completion(), delay=0.0, models=listing, routes=None, port=0):
    """The first requests get `script`, and later ones `answer(body)`. `routes` answer other paths than the chat's.

    An action is a status, a reply, (status, reply, headers), "hang" or "drop".
    """
    server = Server(("127.0.0.1", port), Handler)
    server.listing, server.routes, server.metrics = models, routes or {}, lambda: 404
    server.script, server.answer, server.delay = list(script), answer, delay
    server.requests, server.open, server.most_open = [], 0, 0
    server.lock, server.stopping = threading.Lock(), threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.stopping.set()
        server.shutdown()
        server.server_close()
