"""Install a wheel or a URL in an empty environment outside the checkout, and use it as a new user would.

python tests/check_install.py "dist/mmapmatrix-*.whl" [--python PYTHON] [--torch]
"""

import argparse
import glob
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

README = Path(__file__).parent.parent / "README.md"
SHIPPED = """
from importlib.resources import files
import mmapmatrix
assert "site-packages" in mmapmatrix.__file__
assert all((files("mmapmatrix") / name).is_file() for name in ("py.typed", "_native/kernels.pyi"))
assert all((files("mmapmatrix") / "_display/browser" / name).is_file() for name in ("grid.js", "browser.css"))
"""
NEEDS_EXTRA = {
    "torch": "import mmapmatrix.torch",
    "notebook": "mm.open('homes.npy').head()",
    "parquet": "open('x.parquet', 'wb').write(b'PAR1\\x15'); mm.convert('x.parquet', 'x.npy')",
    "dask": "mm.convert('homes.csv', 'parts/', client=object())",
}


def check(package, python, with_torch, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(program, *arguments, fails=False):
        command = [Path(folder, "venv", "bin", program), *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if bool(done.returncode) != fails:
            sys.exit(f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    subprocess.run([python, "-m", "venv", Path(folder, "venv")], check=True)
    run("pip", "install", f"mmapmatrix{'[torch]' * with_torch} @ {package}")
    run("python", "-c", SHIPPED)
    examples = re.findall(r"^```python\n(.*?)^```", README.read_text(), re.MULTILINE | re.DOTALL)
    shown = run("python", "-c", "\n".join(examples if with_torch else examples[:1]))
    assert "100,000 rows × 3 columns" in shown, shown
    assert not with_torch or float(shown.split()[-1]) < 0.1, shown
    assert "100,000 × 3" in run(
        "mmapmatrix", "convert", "homes.csv", "-o", "homes.h5", "--compression", "gzip"
    )
    assert "homes.h5: ok" in run("mmapmatrix", "verify", "homes.h5")
    assert "RMSE" in run("mmapmatrix", "fit", "homes.h5", "--target", "price", "-o", "price.model")
    for extra, program in NEEDS_EXTRA.items():
        if not (with_torch and extra == "torch"):
            message = run("python", "-c", f"import mmapmatrix as mm; {program}", fails=True)
            assert f'pip install ".[{extra}]"' in message, message


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("package", help="a wheel, or a URL such as git+file://localhost/path/to/clone")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--torch", action="store_true", help="with the torch extra")
    options = parser.parse_args()
    package = options.package
    if "://" not in package:
        (wheel,) = glob.glob(package)
        package = Path(wheel).resolve().as_uri()
    with tempfile.TemporaryDirectory() as folder:
        check(package, options.python, options.torch, folder)
    print(f"{options.package} installs and works")


if __name__ == "__main__":
    main()
