"""Converting on a Dask cluster of two processes on loopback gives what one machine gives."""

import logging
import os
import signal
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix._text.seams import SectionSeams
from tests.convert.copies import assert_same, decoded, sales
from tests.io.test_web import server  # noqa: F401

pytestmark = pytest.mark.usefixtures("client", "in_a_folder")


@pytest.fixture
def both(client):
    """Converts here and on the cluster, requires the same matrix and warned, and gives the cluster's."""

    def convert(source, **options):
        results, warned = [], []
        for out, where in (("local.h5", None), ("parts/", client)):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", mm.MatrixWarning)
                results.append(mm.convert(source, out, client=where, **options))
            warned.append([relative(w.message) for w in caught if w.category is mm.MatrixWarning])
        local, spread = results
        assert sorted(warned[1]) == sorted(warned[0])
        assert_same(spread, local)
        assert_same(mm.open("parts"), local)
        assert_allclose(spread.stats.mean, local.stats.mean)
        convert.warned = warned[1]
        return spread

    return convert


def relative(message):
    """A matrix names its files by their whole paths."""
    return str(message).replace(os.getcwd() + os.sep, "")


def texts(*contents):
    for number, content in enumerate(contents):
        Path(f"in-{number}.csv").write_text(content)
    return "in-*.csv"


def parts(pattern="*.npy"):
    return len(list(Path("parts").glob(pattern)))


def test_a_part_for_each_file_with_rows(both):
    matrix = both(texts("x,y\n", *(f"x,y\n{n},1\n{n},2\n" for n in range(11)), "y,x\n3,11\n"))
    assert (matrix["x"].tolist(), parts()) == ([n // 2 for n in range(23)], 12)
    mm.verify("parts")
    assert not [name for name in os.listdir() if name not in ("parts", "local.h5") and name[:3] != "in-"]


def test_no_rows_at_all(both):
    assert both(texts("x,y\n", "x,y\n")).shape == (0, 2)


@pytest.mark.parametrize("rows", [slice(None), slice(250, 10, -7), [4], slice(0)], ids=str)
def test_a_part_for_each_shard_of_a_matrix(both, rows):
    view = sales("in.npy").select(rows, ["price", "city"])
    assert both(view, compression="gzip").to_pandas().astype(object).equals(view.to_pandas().astype(object))
    assert parts("*.h5") == (2 if len(view) > 1 else 1)


def test_a_part_for_each_file_of_a_matrix(both):
    for number in range(3):
        sales(f"in-{number}.npy", 10 + number)
    assert (both("in-*.npy", exclude=["id"], dtype="float64").shape, parts()) == ((33, 2), 3)


def test_parquet(both):
    for number, cities in enumerate([["Oslo", "Lima"], ["Pune", "Oslo"], ["Oslo", None]]):
        pd.DataFrame({"city": cities, "x": 0.1}, ["a", "b"]).to_parquet(f"in-{number}.parquet")
    assert decoded(both("in-*.parquet"), "city") == ["Oslo", "Lima", "Pune", "Oslo", "Oslo", None]
    assert not both.warned


def test_open_vocabularies_are_merged(both):
    source = texts("id,city\n1,Oslo\n", "id,city\n2,Pune\n3,Oslo\n4,\n", "id,city\n5,Lima\n", "id,city\n6,Oslo\n")
    matrix = both(source, categorical=["city"], index_col="id")
    assert matrix.categories["city"] == ("Oslo", "Pune", "Lima")
    assert_array_equal(matrix["city"], [0, 1, 0, np.nan, 2, 0])
    mm.verify("parts")


def test_like_keeps_its_codes_and_new_categories_follow(both):
    Path("model.csv").write_text("city,x\nLima,0\nOslo,0\n")
    mm.convert("model.csv", "model.npy", categorical=["city"])
    source = texts("x,city\n1,Oslo\n2,Pune\n", "x,city\n3,Lima\n4,Rome\n")
    matrix = both(source, like="model.npy")
    assert_array_equal(matrix[:], [[1, 1], [2, 2], [0, 3], [3, 4]])
    assert (matrix.categories["city"], both.warned) == (("Lima", "Oslo", "Pune", "Rome"), [])


def test_a_transform_sees_the_final_codes_or_is_refused(both):
    Path("model.csv").write_text("city,x\nLima,0\nOslo,0\nLima,0\n")
    mm.convert("model.csv", "model.npy")
    options = {"like": "model.npy", "transform": lambda rows: rows * [1, 2]}
    assert_array_equal(both(texts("x,city\n1,Oslo\n", "x,city\n3,Lima\n"), **options)[:], [[1, 2], [0, 6]])
    with pytest.raises(ValueError, match="pass like, a matrix that has all the categories"):
        both(texts("x,city\n1,Pune\n", "x,city\n3,Rome\n"), overwrite=True, **options)


def test_storage_options_reach_the_workers(client, server):  # noqa: F811
    server.files = {"/a.csv": b"x\n1\n", "/b.csv": b"x\n2\n"}
    urls, options = (
        [f"http://{server.host}{name}" for name in server.files],
        {"headers": {"Authorization": "hush"}},
    )
    assert mm.convert(urls, "parts", client=client, storage_options=options)[:, 0].tolist() == [1, 2]
    assert server.logins == {"hush"}


def test_lists_in_parquet_files(both):
    for number in range(2):
        pd.DataFrame({"v": [[number, 5], None], "w": [[1], [1, 2]]}).to_parquet(f"in-{number}.parquet")
    assert both("in-*.parquet", expand="v", exclude="w")[2].tolist() == [1, 5]


def test_matrices_whose_codes_differ(both):
    texts("w\nb\na\n", "w\nc\na\n")
    for number in range(2):
        mm.convert(f"in-{number}.csv", f"day-{number}.npy", categorical="w", header=0)
    m = both("day-*.npy")
    assert (m.categories, m[:, 0].tolist()) == ({"w": ("b", "a", "c")}, [0, 1, 2, 1])


def test_a_folder_that_is_named_like_parquet_is_refused(client):
    with pytest.raises(ValueError, match="a folder of matrices.*leave out client"):
        mm.convert(texts("x\n1\n"), "parts.parquet", client=client)


def test_vocabularies_that_cannot_be_merged_are_refused(client):
    source = texts(*("w\n" + "".join(f"w{n}-{k}\n" for k in range(100)) for n in range(2)))
    with pytest.raises(ValueError, match="pass like"):
        mm.convert(source, "parts", client=client, categorical=["w"], header=0, transform=np.negative)
    with pytest.raises(ValueError, match="200 categories, too many for int8"):
        mm.convert(source, "parts", client=client, categorical=["w"], header=0, dtype="int8")
    assert sorted(os.listdir()) == ["in-0.csv", "in-1.csv"]


@pytest.mark.parametrize(
    "labels",
    [
        ("1", "2"),
        ("1", "b"),
        ("1", "007"),
        ("1", ""),
        ("", ""),
        ("2024-01-01", ""),
        ("2024-01-01", "2024-01-01T00:00:00.123456789"),
        ("1500-01-01", "2024-01-01T00:00:00.123456789"),
        ("2024-01-01T00:00:00", "2024-01-01T00:00:00Z"),
    ],
    ids=str,
)
def test_labels_are_of_one_kind(both, labels):
    both(texts(*(f"id,x\n{label},1\n" for label in labels)), index_col="id")


def test_warnings_are_given_once_for_all_parts(both):
    bad = "x,y\n1,2\n3\n16777217,5\n"
    assert both(texts(bad, bad, bad), on_bad_lines="skip", dtype="float32").shape == (6, 2)
    assert len(both.warned) == 2


def test_later_files_may_have_titles(both):
    titled = "Sales report\n\nx,y,z\n4,5,6\n"
    assert both(texts("x,y,z\n1,2,3\n", titled, titled)).shape == (3, 3)
    assert not both.warned


def test_a_transform_that_filters_one_part(both):
    def ends(rows):
        return rows[(rows[:, 0] != 3) & (rows[:, 0] != 5), ::-1]

    source = texts("id,x,y\na,1,2\n", "id,x,y\nb,3,4\nc,4,4\n", "id,x,y\nd,5,6\n")
    matrix = both(source, index_col=None, exclude="id", transform=ends, columns=["y", "x"])
    assert (matrix[:].tolist(), matrix.index) == ([[2, 1], [4, 4]], None)


def test_a_transform_that_empties_one_part_and_changes_the_width(both):
    matrix = both(texts("x,y\n1,2\n", "x,y\n3,4\n"), transform=lambda rows: rows[rows[:, 0] > 1, 1])
    assert matrix[:].tolist() == [[4]]


@pytest.mark.parametrize(
    ("last", "options"),
    [
        ("x,y\n1,2\n# note\n3,four\n", {"comment": "#"}),
        ("x,y\n1,2\n3\n", {}),
        ("x,z\n1,2\n", {}),
        ("x,y\n1,2\n3,300\n", {"dtype": "int8"}),
        ("x,y\n1,2\n3,100\n", {"dtype": "int8", "transform": lambda rows: rows * 2.0}),
    ],
)
def test_the_error_is_that_of_one_machine(client, last, options):
    source = texts("x,y\n1,2\n3,4\n", last, "x,y\n1,2\nalso,bad\n")
    errors = []
    for out, where in (("local.npy", None), ("parts", client)):
        with pytest.raises(ValueError) as failure:
            mm.convert(source, out, client=where, **options)
        error = failure.value
        errors.append((type(error), relative(error), getattr(error, "line", 0), getattr(error, "column", 0)))
    assert errors[1] == errors[0]
    assert sorted(os.listdir()) == ["in-0.csv", "in-1.csv", "in-2.csv"]


@pytest.mark.parametrize("options", [{}, {"categorical": ["0"]}])
def test_an_error_in_a_shard_has_the_row_of_the_whole(client, options):
    np.save("in.npy", np.arange(20).reshape(10, 2) * [0, 8])
    with pytest.raises(ValueError, match="row 8, column '1': 136 is outside int8"):
        mm.convert("in.npy", "parts", client=client, dtype="int8", **options)


def test_overwrite_replaces_only_a_folder_of_parts(client):
    source = texts("x\n1\n", "x\n2\n", "x\n3\n")
    mm.convert(source, "parts", client=client)
    with pytest.raises(FileExistsError, match="overwrite"):
        mm.convert(source, "parts", client=client)
    with pytest.raises(ValueError, match="holds a source"):
        mm.convert("parts", "parts", client=client, overwrite=True)
    with pytest.raises(ZeroDivisionError):
        mm.convert(source, "parts", client=client, overwrite=True, transform=lambda rows: 1 / 0)
    Path("parts/.DS_Store").touch()  # as the Finder does
    assert len(mm.open("parts")) == 3
    assert mm.convert("in-2.csv", "parts", client=client, overwrite=True)[:].tolist() == [[3]]
    Path("parts/notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="'notes.txt', which no cluster conversion wrote"):
        mm.convert(source, "parts", client=client, overwrite=True)


def test_refusals(client):
    source = texts("x\n1\n", "x\n2\n")
    with pytest.raises(ValueError, match="a folder of parts"):
        mm.convert(source, "out.npy", client=client)
    with pytest.raises(ValueError, match="nrows"):
        mm.convert(source, "parts", client=client, nrows=1)
    with pytest.raises(ValueError, match="files and URLs"):
        mm.convert("-", "parts", client=client)
    with pytest.raises(TypeError, match="distributed.Client"):
        mm.convert(source, "parts", client=client.scheduler.address)
    with pytest.raises(IsADirectoryError, match="only a cluster"):
        mm.convert(source, "parts/")
    assert sorted(os.listdir()) == ["in-0.csv", "in-1.csv"]


def test_the_command(client, cli):
    status, output, errors = cli(
        "convert", texts("x\n1\n", "x\n2\n"), "-o", "parts/", "--scheduler", client.scheduler.address
    )
    assert (status, errors, mm.open("parts")["x"].tolist()) == (0, "", [1, 2])
    assert output.startswith("parts/: 2 × 1 float32")
    assert output.endswith("(2 parts)\n")


@pytest.mark.slow
def test_a_worker_killed_in_the_middle_of_a_part(client, tmp_path):
    killed, folder, tester = str(tmp_path / "killed"), str(tmp_path / "parts"), os.getpid()

    def die_once(rows):
        assert not os.path.exists(folder)
        if 500_000 in rows[:, 0] and not os.path.exists(killed):
            assert os.getpid() != tester
            os.mkdir(killed)
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    values = np.arange(1 << 20, dtype="float32")[:, None].repeat(8, axis=1)
    for number, part in enumerate(np.split(values, 4)):
        np.save(f"in-{number}.npy", part)
    assert_array_equal(mm.convert("in-*.npy", "parts", client=client, transform=die_once)[:], values)
    assert sorted(os.listdir()) == [*(f"in-{number}.npy" for number in range(4)), "killed", "parts"]
    assert parts("part-*") == 8
    mm.verify("parts")
    client.wait_for_workers(2)


def test_names_are_resolved_once_and_shown_as_typed(client, tmp_path):
    for folder in ("disk/run", "other/parts"):
        os.makedirs(folder)
    os.symlink("disk/run", "latest")
    Path("in.csv").write_text("x\n1\n")
    Path("disk/in.csv").write_text("x\n2\n")
    Path("other/parts/theirs").touch()

    submit = client.submit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "submit", lambda *task, **how: os.chdir(tmp_path / "other") or submit(*task, **how))
        matrix = mm.convert("latest/../in.csv", "parts/", client=client)
    assert matrix[:].tolist() == mm.open(tmp_path / "parts")[:].tolist() == [[2]]
    assert matrix._view.store.metadata.provenance["sources"][0]["path"] == "in.csv"


def test_overwriting_keeps_the_permissions_of_the_folder_and_its_parts(client):
    mm.convert(texts("x\n1\n"), "parts/", client=client)
    for path in Path("parts").iterdir():
        path.chmod(0o600)
    os.chmod("parts", 0o750)
    mm.convert(texts("x\n1\n", "x\n2\n"), "parts/", client=client, overwrite=True)
    assert [path.stat().st_mode & 0o777 for path in Path("parts").iterdir()] == [0o600] * 5
    assert os.stat("parts").st_mode & 0o777 == 0o750


@pytest.fixture
def sections(monkeypatch, configure):
    """One file of a few kilobytes becomes several tasks. Gives the sections that had to run again."""
    configure(cluster_part_bytes=2000)
    again, without_guess = [], SectionSeams.without_guess
    monkeypatch.setattr(
        SectionSeams,
        "without_guess",
        lambda self, section: again.append(section) or without_guess(self, section),
    )
    return again


def one_file(line, rows=500, above="id,x,city\n", below=""):
    return texts(above + "".join(f"{line(row)}\n" for row in range(rows)) + below)


def test_one_file_is_spread_over_the_workers(both, sections):
    source = one_file(lambda row: f'{row},{row / 4},"city\n{row * 7 % (row // 40 + 1)}"')
    m = both(source, index_col="id", categorical="city")
    assert (len(m), m.index[:].dtype, sections) == (500, np.int64, [])
    assert parts() > 4


@pytest.mark.parametrize(
    "line",
    [
        lambda row: f'r{row},{row},"' + "9,9,9\n" * 4000 * (row == 1000) + 'x"',
        lambda row: ",," if 40 < row < 1500 or row > 1600 else f"r{row},{row},c",
    ],
    ids=["rows inside quotes", "bare separators"],
)
def test_a_section_that_guessed_wrong_runs_again(line, both, sections):
    both(one_file(line, 1700), index_col="id", categorical="city")
    assert sections


def test_a_wrong_guess_that_fails_is_not_logged(client_here, sections, caplog):
    source = one_file(lambda row: f'r{row},{row},"' + "9,nine\n" * 4000 * (row == 1000) + 'x"', 1700)
    (log := logging.getLogger("distributed.worker")).addHandler(caplog.handler)
    try:
        with caplog.at_level(logging.WARNING, log.name):
            assert len(mm.convert(source, "parts/", client=client_here, index_col="id", exclude="city")) == 1700
    finally:
        log.removeHandler(caplog.handler)
    assert sections
    assert "Compute Failed" not in caplog.text


@pytest.mark.parametrize("options", [{}, {"skipfooter": 200}])
def test_the_warnings_about_a_spread_file_have_its_true_lines(options, both, sections):
    source = one_file(lambda row: f"r{row},{'oops' if row % 90 == 89 else row},c", below="Source: our own survey\n")
    both(source, index_col="id", exclude="city", on_bad_lines="skip", **options)
    assert any("lines 91, 181, 271" in warning for warning in both.warned)
    assert parts() > 1


@pytest.mark.parametrize(
    ("line", "above", "options"),
    [
        (
            lambda row: f'r{row},{"oops" if row in (333, 450) else row},"a\nb"',
            "id,x,city\n",
            {"categorical": "city"},
        ),
        (lambda row: f"r{row},1,c{row // 3}", "id,x,city\n", {"categorical": "city", "dtype": "int8"}),
        (lambda row: f"w{row} 0.25 0.5 0.75", "501 3\n", {}),
    ],
    ids=["a bad cell", "too many categories", "fewer rows than stated"],
)
def test_a_spread_file_has_the_error_of_one_machine(line, above, options, client, sections):
    source, errors = one_file(line, above=above), []
    for out, where in (("local.npy", None), ("parts/", client)):
        with pytest.raises(mm.ParseError) as caught, warnings.catch_warnings(action="ignore"):
            mm.convert(source, out, client=where, **options)
        errors.append((relative(caught.value), caught.value.line, caught.value.column))
    assert errors[0] == errors[1]
    assert not Path("parts").exists()


def test_one_file_on_a_web_server_is_spread(both, sections, server):  # noqa: F811
    server.files = {"/a.csv": b"x,y\n" + b"".join(b"%d,0.5\n" % row for row in range(900))}
    assert both(f"http://{server.host}/a.csv")[:, "x"].tolist() == list(range(900))
    assert parts() > 1
