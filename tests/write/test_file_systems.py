"""File systems without flock or stable inodes, other users' files, and what an overwritten output keeps."""

import errno
import fcntl
import itertools
import os
import pickle
import socket
import stat
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor
from tests.convert.stopping import OPTIONS, after_block, going_on, press_ctrl_c, write_table
from tests.write.publishing import values_of, write_version

OUTPUTS = ["x.npy", "x.h5", "x.csv", "x.model"]


@pytest.fixture(autouse=True)
def prepared(in_a_folder):
    Path("in.csv").write_text("a,b\n1,2\n3,5\n4,4\n")
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def write(out):
    if out.endswith(".model"):
        LinearRegressor().fit("in.csv", target="b").save(out, overwrite=True)
    else:
        assert mm.convert("in.csv", out, overwrite=True)["b"].tolist() == [2, 5, 4]


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def failing_with(number):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.parametrize("out", OUTPUTS)
def test_without_flock_an_output_is_written(out, number, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing_with(number))
    with pytest.warns(mm.MatrixWarning, match="has no flock") as warnings:
        write(out)
    assert len(warnings) == 1
    assert set(os.listdir()) - {"x.npy.meta"} == {"in.csv", out}


@pytest.mark.filterwarnings("ignore:.*has no flock")
@pytest.mark.parametrize("host", ["the same", "another"])
def test_without_flock_the_second_writer_is_refused(host, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing_with(errno.ENOSYS))
    with mm.create("x.npy") as first:
        first.append([1, 2])
        if host == "another":
            monkeypatch.setattr(socket, "gethostname", lambda: "elsewhere")
        with pytest.raises(FileExistsError, match=f"another run \\(process {os.getpid()} .*delete .*claim"):
            write("x.npy")
    assert mm.open("x.npy")[:].tolist() == [[1, 2]]


def test_without_flock_a_dead_writer_is_no_obstacle():
    script = (
        "import errno, fcntl, os, mmapmatrix\n"
        "def flock(*arguments): raise OSError(errno.ENOSYS, 'no flock')\n"
        "fcntl.flock = flock\n"
        "with mmapmatrix.create('x.npy'): os._exit(0)"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
    assert os.listdir("x.npy.partial")
    write("x.npy")
    assert not os.path.exists("x.npy.partial")


@pytest.fixture
def unstable_inodes(monkeypatch):
    """Every look at a file gives it a new inode."""
    numbers = itertools.count(1)

    def renumbering(look):
        def renumbered(*arguments, **options):
            status = look(*arguments, **options)
            if not stat.S_ISREG(status.st_mode):
                return status
            fields, extras = status.__reduce__()[1]
            return os.stat_result((fields[0], next(numbers), *fields[2:]), extras)

        return renumbered

    for name in ("stat", "fstat", "lstat"):
        monkeypatch.setattr(os, name, renumbering(getattr(os, name)))


@pytest.mark.timeout(30)
@pytest.mark.parametrize("out", ["x.npy", "x.h5", "x.csv"])
def test_unstable_inodes_do_not_make_a_file_replaced(out, unstable_inodes):
    write(out)
    matrix = pickle.loads(pickle.dumps(mm.open(out)))
    assert (matrix.columns, matrix[2].tolist()) == (("a", "b"), [4, 4])
    assert not os.path.exists(f"{out}.partial")


@pytest.mark.timeout(30)
def test_with_unstable_inodes_damage_is_found(unstable_inodes):
    write("x.npy")
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-1] + b"!")
    with pytest.raises(mm.FormatError, match="checksums are wrong"):
        mm.verify("x.npy")


@pytest.mark.timeout(30)
def test_with_unstable_inodes_a_conversion_resumes(unstable_inodes, monkeypatch, small_steps):
    source = write_table(Path("table.csv"))
    with after_block(10, press_ctrl_c), pytest.raises(KeyboardInterrupt):
        mm.convert(source, "x.npy", **OPTIONS)
    with going_on():
        mm.convert(source, "x.npy", **OPTIONS)


@pytest.mark.timeout(30)
def test_with_unstable_inodes_a_meta_on_its_way_is_found(unstable_inodes, monkeypatch):
    write_version("x.npy", 1)
    replace = os.replace
    with monkeypatch.context() as patch:
        stop = failing_with(errno.EIO)
        patch.setattr(os, "replace", lambda old, new: (stop if new.endswith(".meta") else replace)(old, new))
        with pytest.raises(OSError, match=os.strerror(errno.EIO)):
            write_version("x.npy", 2)
    for is_tidied in (False, True):
        matrix = mm.open("x.npy")
        assert (matrix.columns[0], os.path.exists("x.npy.partial")) == ("a2", not is_tidied)
        assert np.array_equal(matrix[:], values_of(2))
        with pytest.raises(KeyError), mm.create("x.npy", overwrite=True):
            raise KeyError


def test_a_copy_with_the_same_size_and_time_is_still_another_file():
    for value in range(30):  # some of these fall within one tick of the clock
        np.save("x.npy", [[value]])
        np.save("y.npy", [[value + 1]])
        for name in ("x.npy", "y.npy"):
            os.utime(name, (0, 0))
        pickled = pickle.dumps(mm.open("x.npy"))
        os.replace("y.npy", "x.npy")
        with pytest.raises(mm.FormatError, match="replaced"):
            pickle.loads(pickled)


def test_another_users_workspace_hides_nothing(monkeypatch):
    write("x.npy")
    os.mkdir("x.npy.partial")

    def denying(action):  # a mode would not stop root
        def guarded(path, *arguments, **options):
            is_denied = ".partial" in str(path)
            return (failing_with(errno.EACCES) if is_denied else action)(path, *arguments, **options)

        return guarded

    for name in ("open", "listdir"):
        monkeypatch.setattr(os, name, denying(getattr(os, name)))
    assert mm.open("x.npy").columns == ("a", "b")
    mm.verify("x.npy")
    with pytest.raises(PermissionError, match="another user's unfinished work"):
        write("x.npy")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440], ids=oct)
@pytest.mark.parametrize("out", OUTPUTS)
def test_overwriting_keeps_the_permissions(out, mode):
    write(out)
    files = [name for name in os.listdir() if name.startswith(out)]
    assert {mode_of(name) for name in files} == {0o644}
    for name in files:
        os.chmod(name, mode)
    write(out)
    assert {mode_of(name) for name in files} == {mode}


def test_a_private_output_is_private_while_it_is_built_and_so_is_its_new_meta():
    np.save("x.npy", [[1]])
    os.chmod("x.npy", 0o600)
    with mm.create("x.npy", columns=["a"], overwrite=True):
        assert mode_of("x.npy.partial") == 0o700
    assert mode_of("x.npy.meta") == 0o600


@pytest.mark.skipif(os.getuid() != 0, reason="only root may give a file away")
@pytest.mark.parametrize("may_chown", [True, False])
def test_overwriting_keeps_the_owners_or_gives_a_new_group_nothing(may_chown, monkeypatch):
    write("x.h5")
    os.chown("x.h5", 1234, 4321)
    os.chmod("x.h5", 0o640)
    if not may_chown:
        monkeypatch.setattr(os, "chown", failing_with(errno.EPERM))
    write("x.h5")
    found = os.stat("x.h5").st_uid, os.stat("x.h5").st_gid, mode_of("x.h5")
    assert found == ((1234, 4321, 0o640) if may_chown else (0, os.getgid(), 0o600))


def test_overwriting_keeps_the_access_list():
    write("x.h5")
    entries = [(0x01, 6, -1), (0x02, 4, 1234), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]  # one guest reads
    rules = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr("x.h5", "system.posix_acl_access", rules)
    except (OSError, AttributeError):
        pytest.skip("there are no access lists here")
    write("x.h5")
    assert os.getxattr("x.h5", "system.posix_acl_access") == rules


@pytest.mark.parametrize("name", [*OUTPUTS, "x.npy.meta"])
def test_a_pipe_is_never_replaced(name):
    os.mkfifo(name)
    with pytest.raises(FileExistsError, match="regular file"):
        write(name.removesuffix(".meta"))
    assert stat.S_ISFIFO(os.stat(name).st_mode)
    assert sorted(os.listdir()) == ["in.csv", name]
