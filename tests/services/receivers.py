"""Stand-ins for the services that wap tells: an HTTP server and a mail server, on loopback."""

import json
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.services.process import free_ports


class Inbox(ThreadingHTTPServer):
    """Keeps each POST's JSON under its path. Set `status` to have it fail, or clear `answering` to have it hang.

    `answer` gives the status and the text for a body, where those should depend on it.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.posts, self.status = f"http://127.0.0.1:{self.server_port}", [], 200
        self.answer = lambda body: (self.status, "ok")
        self.answering = threading.Event()
        self.answering.set()

    def at(self, path):
        return [body for own, _, body in self.posts if own == path]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.answering.is_set():
            self.server.answering.wait()
            return
        status, text = self.server.answer(body)
        if status < 300:
            self.server.posts.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def running_inbox():
    with Inbox() as inbox:
        threading.Thread(target=inbox.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield inbox
        finally:
            inbox.answering.set()
            inbox.shutdown()


class Mailbox:
    def __init__(self):
        self.mails, (self.port,) = [], free_ports(1)

    async def handle_DATA(self, _server, _session, envelope):
        self.mails.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@contextmanager
def running_mailbox():
    mailbox = Mailbox()
    controller = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port, server_hostname="localhost")
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
