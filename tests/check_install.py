"""Install a wheel or a URL in an empty environment outside the checkout, and use it as a new user would.

python tests/check_install.py "dist/mmapmatrix-*.whl" [--python PYTHON] [--extras]
"""

import argparse
import glob
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

README = Path(__file__).parent.parent / "README.md"
PROJECT = tomllib.loads(README.with_name("pyproject.toml").read_text())
SHIPPED = """
from importlib.resources import files
import mmapmatrix
assert "site-packages" in mmapmatrix.__file__
assert all((files("mmapmatrix") / name).is_file() for name in ("py.typed", "_native/kernels.pyi"))
assert all((files("mmapmatrix") / "_inspect/browser" / name).is_file() for name in ("grid.js", "browser.css"))
"""
OPENING = """
import mmapmatrix as mm
from mmapmatrix import regress
m = mm.open("homes.npy")
"""
# Each works with all extras, and without them says which one it needs.
USES = [
    ("torch", "import mmapmatrix.torch"),
    ("notebook", "m.head()"),
    ("notebook", "m.plot('hist')"),
    ("notebook", "m.profile().to_pandas()"),
    ("notebook", "regress.LinearRegressor(0).fit(m, target='price').summary()"),
    ("parquet", "mm.convert(m, 'homes.parquet'); mm.convert('homes.parquet', 'back.npy')"),
    ("remote", "import pathlib; mm.convert(pathlib.Path('homes.csv').resolve().as_uri(), 'fetched.npy')"),
    ("lightgbm", "regress.to_lightgbm(m, target='price').construct()"),
    ("xgboost", "regress.to_xgboost(m, target='price')"),
]
ON_A_CLUSTER = """
from distributed import Client
with Client(processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
    mm.convert("homes.csv", "parts/", client=client)
"""


def check(package, python, with_extras, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(program, *arguments, fails=False):
        command = [Path(folder, "venv", "bin", program), *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if bool(done.returncode) != fails:
            sys.exit(f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    subprocess.run([python, "-m", "venv", Path(folder, "venv")], check=True)
    extras = ",".join(PROJECT["project"]["optional-dependencies"]) * with_extras
    tested_torch = PROJECT["dependency-groups"]["demo"] * with_extras
    run("pip", "install", "--no-compile", f"mmapmatrix[{extras}] @ {package}", *tested_torch)
    run("python", "-c", SHIPPED)
    examples = re.findall(r"^```python\n(.*?)^```", README.read_text(), re.MULTILINE | re.DOTALL)
    shown = run("python", "-c", "\n".join(examples if with_extras else examples[:1]))
    assert "100,000 rows × 3 columns" in shown, shown
    assert not with_extras or float(shown.split()[-1]) < 0.1, shown
    assert "100,000 × 3" in run("mmapmatrix", "convert", "homes.csv", "-o", "homes.h5", "--compression", "gzip")
    assert "homes.h5: ok" in run("mmapmatrix", "verify", "homes.h5")
    assert "RMSE" in run("mmapmatrix", "fit", "homes.h5", "--target", "price", "-o", "price.model")
    if with_extras:
        run("python", "-c", "\n".join([OPENING, *(program for _, program in USES), ON_A_CLUSTER]))
        return
    for extra, program in [*USES, ("dask", "mm.convert('homes.csv', 'parts/', client=object())")]:
        last_line = run("python", "-c", OPENING + program, fails=True).splitlines()[-1]
        assert f'pip install ".[{extra}]"' in last_line, last_line
    (line,) = run("mmapmatrix", "convert", "homes.csv", "-o", "homes.parquet", fails=True).splitlines()
    assert 'pip install ".[parquet]"' in line, line


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("package", help="a wheel, an sdist, or a URL such as git+file://localhost/path/to/clone")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--extras", action="store_true", help="with every extra")
    options = parser.parse_args()
    package = options.package
    if "://" not in package:
        (wheel,) = glob.glob(package)
        package = Path(wheel).resolve().as_uri()
    with tempfile.TemporaryDirectory() as folder:
        check(package, options.python, options.extras, folder)
    print(f"{options.package} installs and works")


if __name__ == "__main__":
    main()
