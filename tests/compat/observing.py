"""What a program can see of the library, through public names alone, so that any release can run it.

Each function in OBSERVERS runs in a folder made by `write_inputs`, and gives JSON-able data by name. Those that take
`upgrades` add its options to the call of that name.
"""

import contextlib
import gzip
import hashlib
import inspect
import io
import json
import os
import re
import runpy
import sys
import warnings
from functools import partial
from pathlib import Path
from types import MappingProxyType

import h5py
import numpy as np
import pandas as pd
import torch

import mmapmatrix as mm
import mmapmatrix.numpy
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import BucketSampler, Loader, MatrixDataset, MLPRegressor

TEXTS = {
    "plain.csv": "a,b\n1,2.5\n3,4\n",
    "reordered.csv": "Second batch\nb,a\n7,5\n8,6\n",
    "header-only.csv": "a,b\n",
    "bare.txt": "1 2  3\n4\t5 6e-1\n",
    "german.csv": "Messung\nZeit;Wert;Ort\n2024-01-01;1,5;Köln\n2024-01-02;2,25;Ulm\n2024-01-03;;Köln\n",
    "later.csv": "Ort,extra,Wert,Zeit\nUlm,1,7.5,2024-02-01\nBonn,2,8,2024-02-02\n",
    "years.csv": "country,1960,1961,1962\nA,5,6,7\nB,8,9,10\nTotal,13,15,17\n",
    "units.csv": "t,v\n[s],[m/s]\n1,2\nt,v\n3,4\n,\n5,6\n,\n,\n",
    "ids.csv": "id,x\n16777217,1\n16777219,2\n",
    "bad.csv": "a,b\n1,2\n3,oops\n5,6\n7\n",
    "comments.txt": "# made by hand\n# x y\n1 2\n\n3 4\n",
    "vectors.txt": "2 3\nthe 0.1 0.2 0.3\nof 0.4 0.5 0.6\n",
    "one.csv": "x\n1\n\n\n2\n",
    "picture.csv": "%PDF-1.4\n",
}


def spread(count, salt):
    """Numbers in [0, 1) that owe nothing to NumPy's generators, whose streams may change."""
    return (np.arange(1, count + 1) ** 2 * (7919 + 104729 * salt) % 10007) / 10007


def write_inputs():
    for name, text in TEXTS.items():
        Path(name).write_text(text)
    Path("plain.csv.gz").write_bytes(gzip.compress(TEXTS["plain.csv"].encode(), mtime=0))
    Path("long.csv").write_text("id,x,kind\n" + "".join(f"{n},{n / 7:.5f},k{n // 9000}\n" for n in range(200_000)))
    size, age = spread(300, 1) * 100, spread(300, 2) * 50
    kinds = np.array(["flat", "house", "barn"])[(spread(300, 3) * 3).astype(int)]
    price = 3 * size - age + 20 * (kinds == "house") + spread(300, 4)
    homes = pd.DataFrame({"size": size, "age": age, "kind": kinds, "price": price}).round(3)
    homes.loc[::17, "age"] = homes.loc[::41, "price"] = np.nan
    homes.rename_axis("id").to_csv("homes.csv")
    Path("offers.csv").write_text("kind,age,size,price\nbarn,3,50,150\ntent,,20,40\n,9,80,230\n")
    homes.head(20).assign(sold=pd.Timestamp("2024-01-01")).to_parquet("homes.parquet")
    visits = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1200) // 30, "D"),
            "site": [f"s{number}" for number in (spread(1200, 6) * 12).astype(int)],
            "patient": np.arange(1200) // 200 * 37 % 101,
            "dose": spread(1200, 7).round(3),
            "outcome": (spread(1200, 7) + spread(1200, 8)).round(3),
        }
    )
    visits.to_csv("visits.csv", index=False)
    np.save("foreign.npy", spread(12, 5).reshape(4, 3))
    np.savez_compressed("foreign.npz", x=np.arange(6).reshape(3, 2), y=np.ones(2))
    with h5py.File("foreign.h5", "w") as file:
        file.create_dataset("table", data=np.arange(40, dtype=">i2").reshape(20, 2), chunks=(3, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mm.convert("german.csv", "german.npy", categorical="Ort")
        mm.convert("homes.csv", "homes.npy", index_col="id", categorical="kind")
        mm.convert("offers.csv", "offers.npy", categorical="kind")
        mm.convert("visits.csv", "visits.npy", index_col="day", categorical="site")
        named = visits.head(60).drop(columns="day").rename(columns={"site": "name"}).set_index("name")
        mm.convert(named, "named.h5", dtype="float64", compression="gzip")
    # Larger than a window of the shuffle. The file is all holes, so it takes no room.
    np.lib.format.open_memmap("large.npy", "w+", np.float32, (20_000, 4096))


def digest(data):
    return hashlib.sha256(bytes(data)).hexdigest()[:16]


def outcome(action):
    """The result or the kind of error, and how many warnings came. The wording of messages is free to change."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            seen = {"result": action()}
        except Exception as error:
            public = next(kind for kind in type(error).__mro__ if "._" not in kind.__module__)
            seen = {"error": public.__name__, "line": getattr(error, "line", None)}
    seen["warnings"] = sum(warning.category is mm.MatrixWarning for warning in caught)
    return json.loads(json.dumps(seen).replace(os.getcwd() + os.sep, ""))


def contents(matrix):
    index = matrix.index
    return {
        "shape": [*matrix.shape, str(matrix.dtype)],
        "values": digest(matrix[:].tobytes()),
        "columns": matrix.columns,
        "categories": dict(matrix.categories),
        "index": None if index is None else [index.name, index.dtype.str, digest(str(list(map(str, index))).encode())],
        "stats": digest(np.nan_to_num([matrix.stats.count, matrix.stats.mean, matrix.stats.std]).tobytes()),
    }


def stored(path):
    """A file's bytes. Of HDF5, whose own bytes vary with its version, each dataset's."""
    found = {} if path.endswith(".h5") else {"bytes": digest(Path(path).read_bytes())}
    if not path.endswith(".csv"):
        with h5py.File(path.replace(".npy", ".npy.meta")) as file:
            found |= {name: digest(dataset[()].tobytes()) for name, dataset in file["mmapmatrix"].items()}
            found["description"] = json.loads(file["mmapmatrix/description"][0])
            if "data" in file:
                found["data"] = [
                    digest(file["data"][()].tobytes()),
                    file["data"].chunks,
                    file["data"].compression,
                ]
    return found


def conversions(upgrades=MappingProxyType({})):
    def converted(source, out="out.npy", **options):
        return {**contents(mm.convert(source, out, overwrite=True, **options)), "file": stored(out)}

    homes = mm.open("homes.npy")
    cases = {
        **{name: partial(converted, name) for name in [*TEXTS, "plain.csv.gz", "homes.parquet", "foreign.npy"]},
        "files": partial(converted, ["header-only.csv", "plain.csv", "reordered.csv"]),
        "files that differ": partial(converted, ["plain.csv", "ids.csv"]),
        "nrows": partial(converted, ["plain.csv", "reordered.csv", "bad.csv"], nrows=3),
        "skipping": partial(converted, "bad.csv", on_bad_lines="skip", dtype="int16"),
        "usecols": partial(converted, "homes.csv", usecols=["age", 1], columns=["s", "a"], dtype="float16"),
        "unknown column": partial(converted, "homes.csv", exclude="prize"),
        "unknown option": partial(converted, "plain.csv", delimiter=","),
        "like": partial(converted, "later.csv", like="german.npy"),
        "like, less a column": partial(converted, "german.csv", like="german.npy", exclude="Wert"),
        "like, lacking columns": partial(converted, "plain.csv", like="german.npy"),
        "long": partial(converted, "long.csv", index_col="id", categorical="kind"),
        "long, to HDF5": partial(converted, "long.csv", "out.h5", categorical="kind", compression="gzip"),
        "to HDF5": partial(converted, "german.csv", "out.h5", categorical="Ort"),
        "to CSV": partial(converted, homes, "out.csv"),
        "a view": partial(converted, homes.split(0.5, 0.5)[0].select(columns=["kind", "size"])),
        "a matrix, like": partial(converted, "offers.npy", like=homes, dtype="float64"),
        "a matrix, coded": partial(converted, "foreign.h5", index_col=0, categorical=1, dtype="int32"),
        "npz": partial(converted, "foreign.npz", key="x"),
        "Parquet, like": partial(converted, "homes.parquet", like="offers.npy"),
        "transform": partial(converted, homes, transform=lambda rows: rows[rows[:, 0] > 50]),
        "does not fit": partial(converted, homes, dtype="int8"),
        "wrong suffix": partial(converted, "plain.csv", "out.txt"),
    }
    return {name: outcome(partial(case, **upgrades.get(name, {}))) for name, case in cases.items()}


def openings(upgrades=MappingProxyType({})):
    cases = {name: partial(mm.open, name) for name in [*TEXTS, "plain.csv.gz", "foreign.h5", "foreign.npz"]}
    cases["files"] = partial(mm.open, ["header-only.csv", "plain.csv", "reordered.csv"])
    cases["long"] = partial(mm.open, "long.csv", index_col="id", categorical="kind", nrows=150_000)
    cases["parts that differ"] = partial(mm.open, ["homes.npy", "offers.npy"])
    seen = {name: outcome(lambda name=name: contents(cases[name](**upgrades.get(name, {})))) for name in cases}
    return seen | {f"verify {name}": outcome(partial(mm.verify, name)) for name in ("homes.npy", "foreign.npy")}


def orders():
    def epochs(matrix, rank=0, world_size=1, **options):
        dataset = MatrixDataset(matrix, features=[0], with_rows=True)
        loader = Loader(dataset, 32, seed=3, rank=rank, world_size=world_size, **options)
        seen = [digest(torch.cat([rows for _, rows in loader]).numpy().tobytes()) for _ in range(2)]
        next(iter(loader))
        return [*seen, len(loader), loader.state_dict()]

    def ids(parts):
        return [digest(part.index[:].tobytes()) for part in parts]

    homes, large = mm.open("homes.npy"), mm.open("large.npy")
    cases = {
        "in order": partial(epochs, homes, drop_last=True),
        "shuffled": partial(epochs, homes, 1, 3, shuffle=True),
        "in windows": partial(epochs, large, 1, 2, shuffle=True),
        "a split in windows": partial(epochs, large.split(0.1, 0.9)[1].select(slice(9000)), shuffle=True),
        "full": partial(epochs, large.select(slice(None, None, 50)), shuffle="full"),
        "buckets": lambda: list(BucketSampler(homes.select(slice(40)), "size", 8, buckets=2, seed=1)),
        "split": lambda: ids(homes.split(0.5, 0.3, 0.2, seed=7)),
        "split by position": lambda: ids(homes.split(0.9, 0.1, random=False)),
        "shards": lambda: ids([homes.shard(7, 2), *homes.shards(size=128)]),
    }
    return {name: outcome(case) for name, case in cases.items()}


def splits():
    """The rows of seeded splits and folds, which a saved validation score or loader state rests on."""

    def rows(parts):
        return [[len(part), digest(part.row_numbers().tobytes())] for part in parts]

    def folded(matrix, *count, **options):
        return [rows(pair) for pair in matrix.folds(*count, **options)]

    visits, large = mm.open("visits.npy"), mm.open("large.npy")
    cases = {
        "split": lambda: rows(visits.split(0.6, 0.3, 0.1, seed=11)),
        "split of a filter": lambda: rows(visits.filter({"site": ["s1", "s10"]}).split(0.5, 0.5)),
        "folds": partial(folded, visits, seed=4),
        "many folds": partial(folded, large, 70),
        "forward": partial(folded, visits, 3, walk_forward=True, gap=7),
    }
    for groups in ("site", "patient", "day", ["site", "patient"]):
        cases |= {
            f"split by {groups}": lambda by=groups: rows(visits.split(0.7, 0.3, groups=by, seed=2)),
            f"ordered split by {groups}": lambda by=groups: rows(visits.split(0.7, 0.3, groups=by, random=False)),
            f"folds by {groups}": partial(folded, visits, 4, groups=groups, seed=9),
            f"forward by {groups}": partial(folded, visits, 2, groups=groups, walk_forward=True, gap=1),
        }
    cases["folds by labels of text"] = partial(folded, mm.open("named.h5"), 3, groups="name")
    return {name: outcome(case) for name, case in cases.items()}


def plain_network(*sizes, **settings):
    """The only network that a release without embeddings has."""
    model = MLPRegressor(*sizes, **settings)
    return model.set_params(embedding_size=0) if hasattr(model, "embedding_size") else model


def as_released(model):
    """A model's repr, without the setting that a plain network has gained."""
    return repr(model).replace(" embedding_size=0,", "")


def in_order_of_codes(model, matrix):
    """`coef_` as the releases laid it out, found by `coef_names_`."""
    inputs = [
        [f"{name}={text}" for text in matrix.categories[name]] if name in matrix.categories else [name]
        for name in model.feature_names_in_
    ]
    return model.coef_[..., [model.coef_names_.index(name) for names in inputs for name in names]].tolist()


def training():
    def dataset():
        train = MatrixDataset("homes.npy", target="price", standardize=True, fill_missing="mean")
        return [train.spec, [field.tolist() for field in MatrixDataset("offers.npy", like=train)[:]]]

    def fitted(model, **columns):
        model.fit("homes.npy", **columns)
        model.predict("homes.npy", out="out.csv", overwrite=True)
        header = Path("out.csv").read_text().partition("\n")[0].replace("predicted_", "")  # as the releases named them
        learned = in_order_of_codes(model, mm.open("homes.npy")) if hasattr(model, "coef_") else model.loss_curve_
        return [as_released(model), header, learned, model.predict("offers.npy").tolist(), model.score("offers.npy")]

    cases = {
        "dataset": dataset,
        "linear": partial(fitted, LinearRegressor(), target="price"),
        "ridge": partial(fitted, LinearRegressor(2.0, False), target=["price", "size"], features=["age", "kind"]),
        "mlp": partial(fitted, plain_network((8,), max_iter=3), target="price", device="cpu"),
    }
    return {name: outcome(case) for name, case in cases.items()}


COMMANDS = [
    "",
    "--help",
    "nonsense",
    "convert plain.csv",
    "convert plain.csv -o c.npy --nonsense",
    "convert plain.csv -o c.npy --thread 1",
    "convert plain.csv -o c.npy --threads many",
    "convert plain.csv -o c.npy --threads 0",
    "convert plain.csv -oc.npy reordered.csv --no-progress --threads=1 --dtype int8 --dtype float64",
    "convert plain.csv -o c.npy",
    "convert bad.csv --out c.npy --overwrite",
    "convert -o c.npy --overwrite --on-bad-lines skip --na-values -5,oops --na-values -x -- bad.csv",
    "convert plain.csv -o c.npy --overwrite --na-values -- --no-keep-default-na --columns x --columns y",
    "convert plain.csv -o c.h5 --header none --skiprows 1 --names p,q --index-col 0 --quotechar none",
    "convert german.csv -o c.csv --categorical Ort --skiprows 0, --comment none",
    "info homes.npy",
    "info --json german.npy",
    "info absent.npy",
    "info",
    "head german.npy -n2",
    "head foreign.npz --key x --rows 1",
    "head german.npy -n -1",
    "verify homes.npy foreign.npy --no-progress",
    "fit homes.npy --target price -o m.model --alpha 1e-1 --features size,kind --seed -1 --holdout 0.2",
    "fit homes.npy --target price -o n.model --model forest",
    "fit homes.npy --target price -o n.model --max-iter 3",
    "predict m.model offers.npy -o p.npy",
    "predict m.model -o p.npy",
]


def run_command(arguments):
    out, err, before = io.StringIO(), io.StringIO(), sys.argv
    sys.argv = ["mmapmatrix", *arguments]
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            runpy.run_module("mmapmatrix")
    except SystemExit as stopped:
        return stopped.code or 0, out.getvalue(), err.getvalue()
    finally:
        sys.argv = before


def commands():
    def ran(line):
        status, out, _ = run_command(line.split())
        return [status, json.loads(out)] if "--json" in line else status

    return {line: outcome(partial(ran, line)) for line in COMMANDS}


OBSERVERS = {each.__name__: each for each in (conversions, openings, orders, splits, training, commands)}


def interface():
    """Each public name with its parameters, and each command with its flags. Run it in the same folder."""

    def parameters(member):
        if not inspect.isfunction(member):
            return []
        return [
            [each.name, each.kind.name, repr(each.default)] for each in inspect.signature(member).parameters.values()
        ]

    found = {}
    with mm.create("created.npy", columns=["a"], overwrite=True) as writer:
        unnamed = {"create()": type(writer), "Matrix.index": type(mm.open("homes.npy").index)}
    modules = [sys.modules[f"mmapmatrix{name}"] for name in ("", ".errors", ".regress", ".torch", ".numpy")]
    named = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    for name, value in (named | unnamed).items():
        found[name] = parameters(
            getattr(value, "__init__", None) if inspect.isclass(value) and name in named else value
        )
        for member in dir(value) if inspect.isclass(value) and not issubclass(value, Exception) else ():
            attribute = getattr(value, member, None)
            is_special = member.startswith("__") and member not in dir(object) and inspect.isfunction(attribute)
            if is_special or not member.startswith("_"):
                found[f"{name}.{member}"] = parameters(attribute)
    for command in ("", "convert", "info", "head", "verify", "fit", "predict"):
        text = run_command([*command.split(), "--help"])[1]
        found[f"mmapmatrix {command}"] = sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*[a-z]|(?<!\w)-[no]\b", text)))
    return found
