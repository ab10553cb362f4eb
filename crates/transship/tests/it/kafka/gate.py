"""Puts TLS and a login before a mock broker, which has neither. It prints its port once librdkafka has come through.

gate.py MECHANISM takes the user `app` with the password `s3=cr,et`, and serves server.crt.
"""

import base64
import hashlib
import hmac
import socket
import ssl
import struct
import sys
import threading
from collections.abc import Generator

from confluent_kafka import Producer

MECHANISM, USER, PASSWORD = sys.argv[1], b"app", b"s3=cr,et"
HANDSHAKE, VERSIONS, AUTHENTICATE = 17, 18, 36


def receive(peer: socket.socket) -> bytes:
    def exactly(count: int) -> bytes:
        found = b""
        while len(found) < count:
            found += peer.recv(count - len(found)) or sys.exit()
        return found

    return exactly(struct.unpack(">i", exactly(4))[0])


def framed(body: bytes) -> bytes:
    return struct.pack(">i", len(body)) + body


def login() -> Generator[tuple[bool, bytes], bytes, None]:
    """Is sent each of the client's messages, and gives whether it has logged in, and the answer."""
    first = yield False, b""
    if MECHANISM == "PLAIN":
        if first.split(b"\0")[1:] == [USER, PASSWORD]:
            yield True, b""
        return
    digest, bare = "sha" + MECHANISM[-3:], first.split(b",", 2)[2]
    challenge = bare.split(b",")[1] + b"server,s=" + base64.b64encode(b"salt") + b",i=4096"
    last, proof = (yield False, challenge).split(b",p=")
    salted, said = hashlib.pbkdf2_hmac(digest, PASSWORD, b"salt", 4096), b",".join([bare, challenge, last])
    key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), said, digest)
    if base64.b64decode(proof) == bytes(a ^ b for a, b in zip(key, signature, strict=True)):
        yield True, b"v=" + base64.b64encode(hmac.digest(hmac.digest(salted, b"Server Key", digest), said, digest))


def serve(plain: socket.socket) -> None:
    steps, is_in = login(), False
    next(steps)
    with tls.wrap_socket(plain, server_side=True) as client, socket.create_connection((inner.host, inner.port)) as broker:
        while True:
            request = receive(client)
            key, version, _, name = struct.unpack_from(">hhih", request)
            body, reply = request[10 + name :], request[4:8]
            if key == HANDSHAKE:
                code = 0 if body[2:].decode() == MECHANISM else 33
                reply += struct.pack(">hih", code, 1, len(MECHANISM)) + MECHANISM.encode()
            elif key == AUTHENTICATE:
                try:
                    code, (is_in, answer) = 0, steps.send(body[4:])
                except StopIteration:
                    code, answer = 58, b""
                reply += struct.pack(">hh", code, -1) + framed(answer) + bytes(8 * version)
            elif key == VERSIONS and version > 0:
                reply += struct.pack(">hihhh", 35, 1, VERSIONS, 0, 0)
            elif key == VERSIONS or is_in:
                broker.sendall(framed(request))
                reply = receive(broker).replace(address(inner.port), address(port))
                if key == VERSIONS:
                    more = struct.pack(">6h", HANDSHAKE, 0, 1, AUTHENTICATE, 0, 1)
                    reply = reply[:6] + struct.pack(">i", (len(reply) - 10) // 6 + 2) + reply[10:] + more
            else:
                return
            client.sendall(framed(reply))


def address(number: int) -> bytes:
    return b"127.0.0.1" + struct.pack(">i", number)


def listen() -> None:
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()


cluster = Producer({"test.mock.num.brokers": 1})
[inner] = cluster.list_topics(timeout=30).brokers.values()
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.crt", "server.key")
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
threading.Thread(target=listen, daemon=True).start()
credentials = {"sasl.mechanism": MECHANISM, "sasl.username": USER.decode(), "sasl.password": PASSWORD.decode()}
secured = {"bootstrap.servers": f"127.0.0.1:{port}", "security.protocol": "sasl_ssl", "ssl.ca.location": "ca.crt"}
Producer({**secured, **credentials}).list_topics(timeout=20)
print(port, flush=True)
threading.Event().wait(120)
