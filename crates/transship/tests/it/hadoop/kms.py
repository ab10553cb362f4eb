"""Stands in for Hadoop's key server, on the given port. A wrapped key is the key backwards."""

import base64
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def text(key: bytes) -> str:
    return base64.urlsafe_b64encode(key).decode().rstrip("=")


class Keys(BaseHTTPRequestHandler):
    def reply(self, content: object) -> None:
        body = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_OPTIONS(self) -> None:
        self.reply({})

    def do_GET(self) -> None:
        if "_metadata" in self.path:
            self.reply(
                {"cipher": "AES/CTR/NoPadding", "length": 128, "created": 2**40, "versions": 1, "attributes": {}}
            )
        else:
            wrapped = {"versionName": "EEK", "material": text(os.urandom(16))}
            self.reply([{"versionName": "zone@0", "iv": text(os.urandom(16)), "encryptedKeyVersion": wrapped}] * 100)

    def do_POST(self) -> None:
        wrapped = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["material"]
        self.reply(
            {"name": "zone", "versionName": "EK", "material": text(base64.urlsafe_b64decode(wrapped + "==")[::-1])}
        )


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Keys).serve_forever()
