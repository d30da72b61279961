import bz2
import gzip
import io
import lzma
import sys
import zipfile

import pytest

import mmapmatrix as mm

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FIRST = b"a,b\n" + b"".join(b"%d,1\n" % row for row in range(40_000))
each_packer = pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


@each_packer
def test_every_member_is_read_whatever_the_name(read, pack):
    assert read(pack(FIRST) + pack(b"") + pack(b"40000,1\n"))["a"].tolist() == list(range(40_001))


@each_packer
def test_a_cut_off_or_damaged_archive_is_an_error(read, pack):
    whole, second = pack(FIRST), pack(b"7,7\n")
    for damaged in (whole[:-1], whole[: len(whole) // 2], whole + second[:-3], whole + b"??" + second[2:]):
        with pytest.raises(mm.ParseError, match="cut off"):
            read(damaged)


def test_a_zip_of_one_table(read):
    archive = zipped({"data/t.csv": FIRST, "__MACOSX/data/._t.csv": b"\0", "README.txt": b"Hello"})
    assert len(read(archive)) == 40_000
    with pytest.raises(mm.ParseError, match="cut off"):
        read(archive[:-30])


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.csv": FIRST, "b.csv": FIRST}, "'a.csv', 'b.csv'"),
        ({"[Content_Types].xml": b""}, "Excel workbook"),
    ],
)
def test_other_zips(read, members, message):
    with pytest.raises(mm.ParseError, match=message):
        read(zipped(members))
