"""HTTPS on loopback, as a reverse proxy would end it, with a certificate that is made on the spot."""

import contextlib
import datetime
import select
import socket
import socketserver
import ssl
import threading
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def self_signed(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.datetime.now(datetime.UTC)
    unsigned = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now, now + datetime.timedelta(days=1)
    )
    certificate = unsigned.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    path.write_bytes(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


def relay(one, other):
    """Until either end closes."""
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(2**16)):
                return
            (other if source is one else one).sendall(data)


@contextlib.contextmanager
def in_front_of(url, context):
    """Gives the port on which HTTPS leads to a local server's `url`."""

    def handle(connection, *_):
        with (
            contextlib.suppress(OSError),
            context.wrap_socket(connection, server_side=True) as browser,
            socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server,
        ):
            relay(browser, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy.server_address[1]
        proxy.shutdown()
