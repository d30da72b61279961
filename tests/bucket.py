"""An S3 server on loopback, behind a proxy that can drop connections."""

import contextlib
import itertools
import logging
import select
import socket
import socketserver
import threading

import pytest

_bucket_numbers = itertools.count()


class DroppingProxy(socketserver.ThreadingTCPServer):
    """Cuts the next `drops` connections that carry over `after` bytes in one answer."""

    daemon_threads = True

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = upstream
        self.drops = self.dropped = 0
        self.after = 50_000


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, answered = self.server, 0
        with contextlib.suppress(ConnectionError), socket.create_connection(proxy.upstream) as upstream:
            while True:
                ready = select.select([self.request, upstream], [], [])[0][0]
                data = ready.recv(16_384)
                answered = answered + len(data) if ready is upstream else 0
                if answered > proxy.after and proxy.dropped < proxy.drops:
                    proxy.dropped += 1
                    return
                if not data:
                    return
                (self.request if ready is upstream else upstream).sendall(data)


class Bucket:
    def __init__(self, proxy, options):
        import s3fs

        self.proxy = proxy
        self.url = f"s3://bucket-{next(_bucket_numbers)}"
        self._system = s3fs.S3FileSystem(**options, skip_instance_cache=True)
        self._system.mkdir(self.url)

    def put(self, name, data):
        """Store an object, as another client would, and give its URL."""
        self._system.pipe_file(f"{self.url}/{name}", data, ACL="public-read")
        return f"{self.url}/{name}"

    def remove(self, name):
        self._system.rm_file(f"{self.url}/{name}")


@pytest.fixture(scope="module")
def s3_proxy():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with DroppingProxy(server.get_host_and_port()) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield proxy
        proxy.shutdown()
    server.stop()


@pytest.fixture
def bucket(s3_proxy, monkeypatch, configure):
    """An empty bucket that s3:// URLs lead to. Import this and `s3_proxy`."""
    import fsspec
    import s3fs

    endpoint = "http://{}:{}".format(*s3_proxy.server_address)
    options = {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}
    options["config_kwargs"] = {"retries": {"max_attempts": 0}}
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)  # so that the retries under test are ours
    configure(retry_seconds=(0, 0, 0))
    s3_proxy.drops = s3_proxy.dropped = 0
    return Bucket(s3_proxy, options)
