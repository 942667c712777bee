"""A proxy in front of the tests' S3 server, which refuses requests as a bucket's policy or Object Lock would."""

import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.services.process import HOST
from tests.services.s3 import KEY, SECRET

_ENCRYPTION = "x-amz-server-side-encryption"


@dataclass
class Request:
    method: str
    key: str
    query: dict
    headers: Message

    @property
    def is_listing(self):
        return "list-type" in self.query

    @property
    def creates(self):
        """Whether it is a put, a copy or the start of an upload in parts, which is where encryption is named."""
        return (self.method == "PUT" and "partNumber" not in self.query) or "uploads" in self.query

    @property
    def uploads(self):
        return self.method == "PUT" and "x-amz-copy-source" not in self.headers

    @property
    def copies_whole(self):
        return "x-amz-copy-source" in self.headers and "x-amz-copy-source-range" not in self.headers

    @property
    def access_key(self):
        return self.headers["Authorization"].partition("Credential=")[2].partition("/")[0]


def object_lock(request):
    """Refuses an upload that has no checksum, in a header or after its body."""
    named = [*map(str.lower, request.headers), request.headers.get("x-amz-trailer", "")]
    has_checksum = any(name.startswith(("content-md5", "x-amz-checksum-")) for name in named)
    return (400, "InvalidRequest") if request.uploads and not has_checksum else None


class Policy(ThreadingHTTPServer):
    """`rule` takes a request, and returns a status and an error code to refuse it with, or None."""

    request_queue_size = 64

    def __init__(self, behind):
        super().__init__((HOST, 0), _Handler)
        self.behind, self.endpoint = urlsplit(behind).netloc, f"http://{HOST}:{self.server_port}"
        self.rule, self.passed, self.refused = lambda _: None, [], []


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def _handle(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = {name: values[0] for name, values in parse_qs(url.query, keep_blank_values=True).items()}
        request = Request(self.command, unquote(url.path[1:].partition("/")[2]), query, self.headers)
        if refusal := self.server.rule(request):
            self.server.refused.append(request)
            text = f"<Error><Code>{refusal[1]}</Code><Message>Refused</Message></Error>".encode()
            self._answer(refusal[0], [], b"" if self.command == "HEAD" else text)
            return
        self.server.passed.append(request)
        with closing(HTTPConnection(self.server.behind)) as connection:
            connection.request(self.command, self.path, body, self._headers(body))
            answer = connection.getresponse()
            self._answer(answer.status, answer.getheaders(), answer.read())

    def _headers(self, body):
        """SeaweedFS has no KMS here, so a request that names a key is signed again without it."""
        if _ENCRYPTION not in self.headers:
            return dict(self.headers)  # with the Host, which the signature covers
        kept = {name: value for name, value in self.headers.items() if not name.lower().startswith(_ENCRYPTION)}
        request = AWSRequest(self.command, self.server.endpoint + self.path, kept, body)
        S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1").add_auth(request)
        return dict(request.headers)

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        kept = {name.lower(): value for name, value in headers if name.lower() != "transfer-encoding"}
        for name, value in {"content-length": len(body), **kept}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _handle


@contextmanager
def running_policy(s3):
    with Policy(s3.endpoint) as policy:
        threading.Thread(target=policy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield policy
        finally:
            policy.shutdown()
