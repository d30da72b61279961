"""URLs of a web server on loopback: their secrets, their spelling, a busy server, and chains."""

import contextlib
import gc
import gzip
import http.server
import io
import re
import tarfile
import threading
import time
import traceback
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._io.in_order import InOrder
from mmapmatrix._io.names import source_name

TABLE = b"x,y\n1,2\n3,4\n"
ROWS = [[1, 2], [3, 4]]


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `files` by the exact target, after an answer for each status in `failures`."""

    def do_GET(self):
        server, headers = self.server, {}
        body = server.files.get(self.path, 404)
        if server.failures and server.fails_only in (None, self.command):
            body, headers = server.failures.pop(0), server.failure_headers
        if isinstance(body, str):
            body, headers = 302, {"Location": body}
        status, body = (body, b"") if isinstance(body, int) else (200, body)
        is_packed = server.compresses and status == 200 and "gzip" in self.headers.get("Accept-Encoding", "")
        if is_packed:
            body, headers = gzip.compress(body, 1), {"Content-Encoding": "gzip"}
        has_ranges = server.has_ranges and status == 200 and not is_packed
        if has_ranges and (part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            status, body = 206, body[int(part[1]) : int(part[2]) + 1]
        server.logins.add(self.headers.get("Authorization"))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            server.statuses.append(status)
            if "Range" not in self.headers:
                server.whole_requests += 1
                body = server.on_whole(body)
            with contextlib.suppress(ConnectionError):  # the client has seen enough
                self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(in_a_folder, monkeypatch, configure):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    configure(retry_seconds=(0, 0, 0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.failures, server.failure_headers, server.logins = {}, [], {}, set()
        server.host, server.fails_only = f"127.0.0.1:{server.server_port}", None
        server.has_ranges, server.compresses, server.statuses = True, False, []
        server.whole_requests, server.on_whole = 0, lambda body: body
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def zipped(files, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def all_that_is_said(error):
    """With the errors that a traceback leaves out, as a debugger or an error tracker shows those too."""
    said = ""
    while error:
        said += "".join(traceback.format_exception_only(error)) + repr(error.args)
        error = error.__cause__ or error.__context__
    return said


SECRET_URLS = [
    "http://hush@{}/x.csv",
    "http://hush:@{}/x.csv",
    "http://hush:x-oauth-basic@{}/x.csv",
    "http://me:hush@{}/x.csv?sig=hush",
    "simplecache::http://{}/x.csv?sig=hush",
    "zip://x.csv::http://{}/x.zip?sig=hush",
    "simplecache::zip://*.csv::http://hush@{}/x.zip?sig=hush",
]


@pytest.mark.parametrize("url", SECRET_URLS)
def test_secrets_are_used_and_not_stored(url, server, cli):
    server.files = {"/x.csv": TABLE, "/x.csv?sig=hush": TABLE, "/x.zip?sig=hush": zipped({"x.csv": TABLE})}
    status, *said = cli("convert", url.format(server.host), "-o", "out.npy", "--progress")
    assert (status, mm.open("out.npy")[:].tolist()) == (0, ROWS)
    assert (server.logins != {None}) == ("@" in url)
    stored = Path("out.npy.meta").read_bytes().decode("latin1")
    assert '"x.csv"' in stored
    assert server.host not in stored
    assert "hush" not in "".join([stored, *said])


@pytest.mark.parametrize("url", SECRET_URLS)
@pytest.mark.parametrize("answer", [403, 404, 503, b"x,y\n1,2\n3\n4,5\n"])
def test_secrets_are_not_in_errors(url, answer, server):
    server.files = dict.fromkeys(["/x.csv", "/x.csv?sig=hush", "/x.zip?sig=hush"], answer)
    url = url.format(server.host)
    for source in (url, [url, url]):
        with pytest.raises((OSError, ValueError), match=server.host) as failure:
            mm.convert(source, "out.npy")
        assert "hush" not in all_that_is_said(failure.value)


def test_secrets_are_not_in_refusals(server):
    url = f"simplecache::http://hush@{server.host}/x"
    for attempt in (lambda: mm.open(url), mm.create(url).__enter__, mm.create(f"{url}.npy").__enter__):
        with pytest.raises(ValueError, match=server.host) as failure:
            attempt()
        assert "hush" not in all_that_is_said(failure.value)


def test_the_secret_of_a_redirect_is_not_shown(server):
    server.files = {"/x.csv": "/loop?sig=hush", "/loop?sig=hush": "/loop?sig=hush"}
    with pytest.raises(OSError, match="cannot read") as failure:
        mm.convert(f"http://{server.host}/x.csv", "out.npy")
    assert "hush" not in all_that_is_said(failure.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://AKIA0KEY:hu/sh@bucket/x.csv", "s3://bucket/x.csv"),
        ("ftp://me:hu@sh@host/a@b.csv", "ftp://me@host/a@b.csv"),
        ("az://box/x.csv?sv=1&sig=hush", "az://box/x.csv"),
        ("https://host/x.csv?to=a@b&sig=hu::sh", "https://host/x.csv"),
        ("https://host:8080/a@b.csv#hush", "https://host:8080/a@b.csv"),
        ("abfs://box@account/20??/k=1/x.csv", "abfs://box@account/20??/k=1/x.csv"),
    ],
)
def test_what_is_shown_of_a_url(url, shown):
    assert source_name(url) == shown


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("url", ["http://{}/x.csv", "simplecache::http://{}/x.csv", "zip://x.csv::http://{}/x.zip"])
def test_a_busy_server_is_asked_again(status, url, server):
    server.files, url = {"/x.csv": TABLE, "/x.zip": zipped({"x.csv": TABLE})}, url.format(server.host)
    server.failures = [status] * 1000
    with pytest.raises(OSError, match=f"after 4 tries: the server answers {status}") as failure:
        mm.convert(url, "out.npy")
    assert not isinstance(failure.value, FileNotFoundError)
    server.failures = [status] * 3
    assert mm.convert(url, "out.npy")[:].tolist() == ROWS


def test_the_pause_that_a_server_asks_for_is_kept(server, monkeypatch):
    server.files, server.failures, server.fails_only = {"/x.csv": TABLE}, [429], "GET"
    server.failure_headers, pauses = {"Retry-After": 7}, []
    monkeypatch.setattr(time, "sleep", pauses.append)
    assert mm.convert(f"http://{server.host}/x.csv", "out.npy")[:].tolist() == ROWS
    assert pauses == [7]


def test_a_refusal_is_not_a_missing_file(server):
    server.files = {"/x.csv": 403}
    with pytest.raises(PermissionError, match="answers 403 Forbidden"):
        mm.convert(f"http://{server.host}/x.csv", "out.npy")


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("http://{}/a%2Fb%7e.csv?sig=c%2Fd%3D%2b", "/a%2Fb%7e.csv?sig=c%2Fd%3D%2b"),
        ("simplecache::http://{}/x.csv?sig=c%2Fd", "/x.csv?sig=c%2Fd"),
        ("http://{}/moved.csv", "/a%20b.csv?sig=c%2Fd"),
        ("http://{}/é 5%.csv?sig=c%2Fd", "/%C3%A9%205%25.csv?sig=c%2Fd"),
        ("http://{}/a/../é b.csv", "/%C3%A9%20b.csv"),
    ],
)
def test_a_url_is_sent_as_it_is_spelled(url, target, server):
    server.files = {target: TABLE, "/moved.csv": "/a b.csv?sig=c%2Fd"}
    assert mm.convert(url.format(server.host), "out.npy")[:].tolist() == ROWS


@pytest.mark.parametrize("url", ["simplecache::http://{}/in.npy?sig=1", "simplecache::zip://*.npy::in.zip"])
def test_a_matrix_in_a_chain_comes_with_its_meta(url, server):
    Path("in.csv").write_bytes(TABLE)
    mm.convert("in.csv", "in.npy")
    files = {name: Path(name).read_bytes() for name in ("in.npy", "in.npy.meta")}
    Path("in.zip").write_bytes(zipped(files))
    server.files = {f"/{name}?sig=1": content for name, content in files.items()}
    assert mm.convert(url.format(server.host), "out.npy").columns == ("x", "y")


@pytest.mark.parametrize(
    ("url", "numbers"),
    [
        ("simplecache::zip://in/*.csv::a1.zip", [2, 10]),
        ("simplecache::zip://**/*.csv::http://{}/a.zip?sig=1", [2, 10]),
        ("zip://in::a1.zip", [2, 10]),
        ("zip://in/::file://a1.zip", [2, 10]),
        ("zip://in/*.csv::a?.zip", [2, 10, 3]),
    ],
)
def test_globs_and_folders_in_chains(url, numbers, server):
    clutter = dict.fromkeys(["in/.hidden.csv", "in/_SUCCESS", "in/notes.md"], "x\n0\n")
    server.files["/a.zip?sig=1"] = first = zipped({"in/10.csv": "x\n10\n", "in/2.csv": "x\n2\n", **clutter})
    Path("a1.zip").write_bytes(first)
    Path("a2.zip").write_bytes(zipped({"in/3.csv": "x\n3\n"}))
    matrix = mm.convert(url.format(server.host), "out.npy")
    assert np.array_equal(matrix["x"], numbers)
    assert matrix._view.store.metadata.provenance["sources"][0]["path"] == "2.csv"


@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_a_stale_copy_in_a_cache_is_not_cut_to_the_new_size(cache, server):
    url, server.files = f"{cache}::http://{server.host}/x.csv", {"/x.csv": b"x\n111\n222\n333\n"}
    assert mm.convert(url, "old.npy")["x"].tolist() == [111, 222, 333]
    server.files["/x.csv"] = b"x\n7\n8\n9\n"
    with pytest.raises(OSError, match=f"changed since it was cached.*leave out {cache}::"):
        mm.convert(url, "new.npy")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A table, and its files by their names, each several times as long as a first request."""
    frame = pd.DataFrame(np.random.default_rng(0).integers(10**6, size=(80_000, 2)), columns=["x", "y"])
    folder, text = tmp_path_factory.mktemp("large"), frame.to_csv(index=False).encode()
    frame.to_parquet(folder / "x.parquet", row_group_size=20_000)
    mm.convert(frame, folder / "x.npy")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return frame, files | {"x.csv": text, "x.csv.gz": gzip.compress(text, 1), "x.zip": zipped({"x.csv": text})}


@pytest.fixture
def served(large, server, configure):
    """Puts the large files on the server, and gives their table."""
    configure(largest_request_bytes=100_000, text_piece_bytes=50_000)
    server.files = {f"/{name}": content for name, content in large[1].items()}
    return large[0].to_numpy()


@pytest.mark.parametrize("url", ["http://{}/x.csv", "http://{}/x.parquet", "zip://x.csv::http://{}/x.zip"])
def test_a_server_that_would_compress_is_asked_for_plain_ranges(url, served, server):
    server.compresses = True
    assert np.array_equal(mm.convert(url.format(server.host), "out.npy"), served)
    assert set(server.statuses) == {206}


@pytest.mark.parametrize("name", ["x.csv", "x.csv.gz", "x.zip", "x.parquet", "x.npy"])
def test_a_server_that_ignores_ranges_is_streamed(name, served, server, monkeypatch):
    from aiohttp import ClientResponse

    server.has_ranges, whole_bodies, read = False, [0], ClientResponse.read
    monkeypatch.setattr(ClientResponse, "read", lambda self: whole_bodies.append(self.content_length) or read(self))
    assert np.array_equal(mm.convert(f"http://{server.host}/{name}", "out.npy"), served)
    assert 1 <= server.whole_requests <= (1 if name in ("x.parquet", "x.npy") else 3)
    assert max(whole_bodies) < 100_000


@pytest.mark.parametrize("name", ["x.zip", "x.parquet"])
def test_a_temporary_copy_goes_with_its_conversion(name, served, server, monkeypatch):
    server.has_ranges, copies, copied = False, [], InOrder._copied
    monkeypatch.setattr(InOrder, "_copied", lambda self: copies.append(weakref.ref(copy := copied(self))) or copy)
    gc.disable()
    try:
        mm.convert(f"http://{server.host}/{name}", "out.npy")
        assert [copy() is None for copy in copies] == [True]
    finally:
        gc.enable()


def test_a_stream_that_breaks_goes_on_where_it_was(served, server):
    ends = [400_000, 700_001]
    server.has_ranges, server.on_whole = False, lambda body: body[: ends.pop(0)] if ends else body
    assert np.array_equal(mm.convert(f"http://{server.host}/x.csv", "out.npy"), served)
    server.on_whole = lambda body: body[:-5]
    with pytest.raises(OSError, match="after 4 tries"):
        mm.convert(f"http://{server.host}/x.csv", "short.npy")


def test_a_stream_of_a_file_that_changes_is_refused(served, server):
    server.has_ranges = False
    server.on_whole = lambda body: server.files.update({"/x.csv": body + b"1,2\n"}) or body
    with pytest.raises(OSError, match="changed while"):
        mm.convert(f"http://{server.host}/x.csv", "out.npy")


def test_a_member_on_a_server_that_ignores_ranges_needs_a_cache(served, server):
    server.has_ranges = False
    with pytest.raises(OSError, match="does not send parts of a file; put simplecache:: before"):
        mm.convert(f"zip://x.csv::http://{server.host}/x.zip", "out.npy")
    assert np.array_equal(mm.convert(f"zip://x.csv::simplecache::http://{server.host}/x.zip", "out.npy"), served)


@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.npy"])
def test_a_member_is_inflated_once(name, large, served, server, monkeypatch):
    server.files["/all.zip"] = zipped(large[1], zipfile.ZIP_DEFLATED)
    sizes, read = [], zipfile.ZipExtFile.read
    monkeypatch.setattr(zipfile.ZipExtFile, "read", lambda *given: sizes.append(len(data := read(*given))) or data)
    assert np.array_equal(mm.convert(f"zip://{name}::http://{server.host}/all.zip", "out.npy"), served)
    assert sum(sizes) < 1.5 * len(large[1][name])


def test_a_damaged_member_is_refused(large, in_a_folder):
    Path("a.zip").write_bytes(large[1]["x.zip"].replace(b"\n12", b"\n21", 1))
    with pytest.raises(ValueError, match="Bad CRC-32"):
        mm.convert("zip://x.csv::a.zip", "out.npy")


@pytest.mark.parametrize("scheme", ["zip", "tar"])
def test_an_archive_is_opened_once_for_all_its_members(scheme, in_a_folder, monkeypatch):
    Path("a.zip").write_bytes(zipped({f"{number}.csv": f"x\n{number}\n" for number in range(30)}))
    with tarfile.open("a.tar", "w") as archive:
        for number in range(30):
            Path(name := f"{number}.csv").write_text(f"x\n{number}\n")
            archive.add(name)
    kind, opened = zipfile.ZipFile if scheme == "zip" else tarfile.TarFile, []
    monkeypatch.setattr(kind, "__init__", lambda *a, _open=kind.__init__, **k: opened.append(1) or _open(*a, **k))
    assert mm.convert(f"{scheme}://*.csv::a.{scheme}", "out.npy")["x"].tolist() == list(range(30))
    assert len(opened) <= 3
    Path("a.zip").write_bytes(zipped({"0.csv": "x\n7\n"}))
    assert mm.convert("zip://*.csv::a.zip", "new.npy")["x"].tolist() == [7]
