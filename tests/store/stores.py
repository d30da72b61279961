"""One way to make each kind of store: a function from a folder and values to a Matrix."""

import h5py
import numpy as np

import mmapmatrix as mm


def ours(name, **options):
    def make(folder, values):
        columns = [str(column) for column in range(values.shape[1])]
        with mm.create(folder / name, columns=columns, dtype=values.dtype, **options) as writer:
            for piece in np.array_split(values, 3):
                writer.append(piece)
        return mm.open(folder / name)

    return make


def saved(change):
    def make(folder, values):
        np.save(folder / "foreign.npy", change(values))
        return mm.open(folder / "foreign.npy")

    return make


def through_h5py(change=np.asarray, chunk=None, userblock_size=None, **options):
    def make(folder, values):
        chunks = chunk and (chunk[0], chunk[1] or values.shape[1])
        layout = {"chunks": chunks, "maxshape": (None, values.shape[1]), **options} if chunks else {}
        with h5py.File(folder / "foreign.h5", "w", userblock_size=userblock_size) as file:
            file.create_dataset("group/table", data=change(values), **layout)
        return mm.open(folder / "foreign.h5")

    return make


def big_endian(values):
    return values.astype(values.dtype.newbyteorder(">"))


def described(attributes, change, **layout):
    """A dataset whose attributes undo `change`."""

    def make(folder, values):
        with h5py.File(folder / "foreign.h5", "w") as file:
            file.create_dataset("table", data=change(values), **layout).attrs.update(attributes)
        return mm.open(folder / "foreign.h5")

    return make


def zipped(save, change=np.asarray, name="x"):
    def make(folder, values):
        save(folder / "foreign.npz", **{name: change(values), "other": [1]})
        return mm.open(folder / "foreign.npz", key=name)

    return make


def in_parts(*makers):
    """Uneven parts, one of them empty, each made by the next of `makers`."""

    def make(folder, values):
        cuts = [len(values) * percent // 100 for percent in (1, 1, 40, 45, 46, 90)]
        for number, piece in enumerate(np.split(values, cuts)):
            (folder / f"part-{number * 5}").mkdir()
            makers[number % len(makers)](folder / f"part-{number * 5}", piece)
        return mm.open(folder / "part-*" / "*")

    return make


def only_member(save):
    return lambda folder, values: save(folder / "foreign.npz", values)


def as_text(folder, values):
    np.savetxt(
        folder / "table.csv",
        values,
        "%s",
        ",",
        header=",".join(map(str, range(values.shape[1]))),
        comments="",
    )
    return mm.open(folder / "table.csv", header=0, index_col=None, dtype=values.dtype)


def text_parts(folder, values):
    for number, piece in enumerate(np.split(values, [0, len(values) // 3])):
        (folder / f"part-{number * 5}").mkdir()
        as_text(folder / f"part-{number * 5}", piece)
    return mm.open(folder / "part-*" / "*", header=0, index_col=None, dtype=values.dtype)


STORES = {
    "our npy": ours("ours.npy"),
    "our hdf5": ours("ours.h5"),
    "our gzip hdf5": ours("ours.h5", compression="gzip"),
    "npy": saved(np.asarray),
    "fortran npy": saved(np.asfortranarray),
    "big-endian npy": saved(big_endian),
    "contiguous hdf5": through_h5py(),
    "contiguous hdf5 after a user block": through_h5py(big_endian, userblock_size=512),
    "row chunks": through_h5py(chunk=(7, None)),
    "big-endian row chunks after a user block": through_h5py(big_endian, (64, None), userblock_size=1024),
    "square chunks": through_h5py(chunk=(50, 1)),
    "gzip row chunks": through_h5py(big_endian, (1000, None), compression="gzip"),
    "lzf chunks": through_h5py(chunk=(100, None), compression="lzf", shuffle=True, fletcher32=True),
    "matlab": described({"MATLAB_class": "single"}, np.transpose),
    "gzip matlab": described({"MATLAB_class": "single"}, np.transpose, compression="gzip"),
    "npz": zipped(np.savez),
    "unaligned fortran npz": zipped(np.savez, np.asfortranarray, "odd"),
    "compressed npz": zipped(np.savez_compressed),
    "compressed big-endian fortran npz": zipped(np.savez_compressed, lambda x: big_endian(np.asfortranarray(x))),
    "csv": as_text,
    "csv parts": text_parts,
    "npy parts": in_parts(ours("ours.npy")),
    "mapped parts": in_parts(ours("ours.h5"), saved(np.asarray), only_member(np.savez), through_h5py(chunk=(7, None))),
    "mixed parts": in_parts(
        ours("ours.h5", compression="gzip"),
        saved(big_endian),
        only_member(np.savez_compressed),
        saved(np.asfortranarray),
    ),
}
