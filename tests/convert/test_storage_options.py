"""`storage_options`, with an S3 server and a web server on loopback."""

import json
import socket
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from tests.bucket import bucket, s3_proxy  # noqa: F401
from tests.convert.stopping import going_on
from tests.io.test_web import all_that_is_said, server, zipped  # noqa: F401

# ruff: noqa: F811

SECRET = "dummy-secret-1234"
TABLE = b"x,y\n1,2\n"


@pytest.fixture
def options(in_a_folder, bucket, monkeypatch):
    """Those that lead to the bucket. A request without them goes to a port of ours where nothing listens."""
    working = fsspec.config.conf["s3"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setitem(fsspec.config.conf, "s3", {**working, "endpoint_url": nowhere})
        yield {**working, "secret": SECRET}


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_they_reach_every_kind_of_source_and_are_not_stored(bucket, options):
    frame = pd.DataFrame({"x": [1], "y": [2]})
    mm.convert(frame, "in.npy")
    files = {"t/a.csv": TABLE, "p/a.parquet": frame.to_parquet(), "bare": frame.to_parquet()}
    files |= {name: Path(name).read_bytes() for name in ("in.npy", "in.npy.meta")}
    for name, content in {**files, "z/a.zip": zipped({"a.csv": TABLE})}.items():
        bucket.put(name, content)
    with pytest.raises(OSError, match="cannot read"):
        mm.convert(f"{bucket.url}/t/a.csv", "out.npy")
    cached = {"s3": options, "simplecache": {"cache_storage": "cache"}}
    for url, given in [
        *((f"{bucket.url}/{name}", options) for name in ("t/a.csv", "t", "p/*.parquet", "bare", "in.npy")),
        (f"zip://*.csv::{bucket.url}/z/*.zip", options),
        (f"simplecache::{bucket.url}/t/*.csv", cached),
    ]:
        m = mm.convert(url, "out.npy", storage_options=given, overwrite=True)
        assert (m.columns, m[:].tolist()) == (("x", "y"), [[1, 2]])
        assert SECRET.encode() not in stored_bytes()
    assert list(Path("cache").iterdir())


def test_a_checkpoint_and_advice_do_not_hold_them(bucket, options, configure, cli):
    configure(checkpoint_seconds=0, text_piece_bytes=1 << 14)
    url = bucket.put("a.csv", TABLE + b"3,4\n" * 400_000 + b"5,oops\n")
    with pytest.raises(mm.ParseError) as caught:
        mm.convert(url, "out.npy", storage_options=options)
    assert Path("out.npy.partial/checkpoint").exists()
    assert SECRET.encode() not in stored_bytes()
    assert SECRET not in all_that_is_said(caught.value)
    with going_on(), pytest.warns(mm.MatrixWarning, match="skipped"):
        assert len(mm.convert(url, "out.npy", storage_options=options, on_bad_lines="skip")) == 400_001

    short = bucket.put("b.csv", TABLE + b"3,4\n" * 9 + b"5,oops\n")
    with pytest.raises(mm.ParseError) as caught:
        mm.convert(short, "b.npy", storage_options=options)
    assert "storage_options=storage_options" in caught.value.__notes__[0]
    status, _, said = cli("convert", short, "-o", "b.npy", "--storage-options", json.dumps(options))
    assert (status, "--storage-options ..." in said, SECRET in said) == (1, True, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"endpoint_url": SECRET}, "Invalid endpoint: ..."),
        ({"pasword": SECRET}, "'pasword'; check storage_options"),
    ],
)
def test_a_librarys_error_does_not_show_them(bucket, options, change, message):
    with pytest.raises((OSError, ValueError), match=message) as caught:
        mm.convert(bucket.put("a.csv", TABLE), "out.npy", storage_options={**options, **change})
    assert SECRET not in all_that_is_said(caught.value)


def test_a_web_server_gets_the_headers_and_the_url_as_it_is_spelled(server):
    server.files["/a%2Fb.csv"] = TABLE
    options = {"client_kwargs": {"headers": {"Authorization": f"Bearer {SECRET}"}}}
    m = mm.convert(f"http://{server.host}/a%2Fb.csv", "out.npy", storage_options=options)
    assert (np.asarray(m).tolist(), server.logins) == ([[1, 2]], {f"Bearer {SECRET}"})
    assert list(options["client_kwargs"]) == ["headers"]


def test_they_are_a_dict(cli):
    with pytest.raises(TypeError, match="a dict of fsspec's options, not str"):
        mm.convert("in.csv", "out.npy", storage_options=SECRET)
    status, _, said = cli("convert", "in.csv", "-o", "out.npy", "--storage-options", f"secret={SECRET}")
    assert (status != 0, "as JSON" in said, SECRET in said) == (True, True, False)
