"""URLs as sources."""

import io
import json
import zipfile

import numpy as np
import pytest

from mmapmatrix._io.names import without_secrets
from mmapmatrix._io.paths import expand_sources
from mmapmatrix._io.remote import RemoteFile
from tests.bucket import bucket, s3_proxy  # noqa: F401

# ruff: noqa: F811

DATA = np.random.default_rng(0).bytes(1_500_000)


@pytest.fixture(params=["s3", "http"])
def url(request, bucket):
    url = bucket.put("x.csv", DATA)
    return url if request.param == "s3" else url.replace("s3://", "http://{}:{}/".format(*bucket.proxy.server_address))


def expand(source):
    return expand_sources(source, lambda names: [name for name in names if name.endswith(".csv")])


def test_it_reads_and_seeks(url):
    assert expand(url) == [url]
    with RemoteFile(url) as file:
        assert (file.size, file.read(10), file.tell()) == (len(DATA), DATA[:10], 10)
        assert file.read(600_000) == DATA[10:600_010]
        file.seek(-5, io.SEEK_END)
        assert (file.read(100), file.read(100)) == (DATA[-5:], b"")
        file.seek(3)
        assert io.BufferedReader(file).read() == DATA[3:]


def test_an_empty_object(bucket):
    assert RemoteFile(bucket.put("x.csv", b"")).read() == b""


def test_a_dropped_connection_is_made_again(url, bucket):
    file, pieces = RemoteFile(url), []
    for _ in range(3):
        bucket.proxy.drops = bucket.proxy.dropped + 2
        pieces.append(file.read(500_000))
    assert b"".join(pieces) == DATA
    assert bucket.proxy.dropped >= 4


def test_a_connection_that_always_drops_is_an_error(url, bucket):
    bucket.proxy.drops = 1000
    with pytest.raises(OSError, match=r"cannot read .*x\.csv at byte 0, after 4 tries"):
        RemoteFile(url).read()


@pytest.mark.parametrize("successor", [DATA[::-1], DATA[:1000], DATA * 2], ids=["as long", "shorter", "longer"])
def test_two_versions_are_never_mixed(url, bucket, successor):
    file = RemoteFile(url)
    file.read(10)
    assert json.loads(json.dumps(file.identity.to_json())) == RemoteFile(url).identity.to_json()
    bucket.put("x.csv", successor)
    with pytest.raises(OSError, match="changed while it was being read"):
        file.read()
    assert file.identity != RemoteFile(url).identity


def test_an_object_that_goes_is_an_error(url, bucket):
    file = RemoteFile(url)
    bucket.remove("x.csv")
    for action in (file.read, lambda: RemoteFile(url)):
        with pytest.raises(FileNotFoundError, match=r"x\.csv: it is not there"):
            action()


def test_globs_and_folders(bucket):
    for name in ["p10.csv", "p2.csv", "notes.txt", "_SUCCESS", ".p2.csv", "deep/p3.csv"]:
        bucket.put(f"in/{name}", b"1\n")
    parts = [f"{bucket.url}/in/p2.csv", f"{bucket.url}/in/p10.csv"]
    for source in ("in", "in/", "in/*.csv", "i?/p[12]*"):
        assert expand(f"{bucket.url}/{source}") == parts
    assert expand(f"{bucket.url}/**/*.csv") == [f"{bucket.url}/in/deep/p3.csv", *parts]
    late = bucket.put("in/p[11].csv", b"1\n")
    assert (expand(late), expand(f"{bucket.url}/in")) == ([late], [*parts, late])
    for absent in ("in/*.tsv", "out"):
        with pytest.raises(FileNotFoundError, match=bucket.url):
            expand(f"{bucket.url}/{absent}")
    with pytest.raises(ValueError, match="twice"):
        expand([f"{bucket.url}/in", parts[0]])


def test_file_urls_and_chains(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"a")
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("b.csv", "b")
    urls = expand([f"file://{tmp_path}/*.csv", f"zip://*.csv::{tmp_path}/x.zip"])
    assert [RemoteFile(url).read() for url in urls] == [b"a", b"b"]


def test_secrets_stay_out_of_messages():
    assert without_secrets("https://me:secret@host/x.csv?signature=secret") == "https://me@host/x.csv"
    assert without_secrets("s3://bucket/part-?.csv") == "s3://bucket/part-?.csv"
