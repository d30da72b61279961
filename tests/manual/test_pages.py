"""The manual is true: its examples run and print what it shows, and what it names is there."""

import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import mmapmatrix as mm
from tests.bucket import bucket, s3_proxy  # noqa: F401
from tests.manual.examples import examples_of, run_examples

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
ALL_TEXT = "\n".join(page.read_text() for page in PAGES)
FROM_NOTHING = [ROOT / "README.md", DOCS / "tutorial.md"]
ENVIRONMENT = {
    "MPLBACKEND": "agg",
    "KERAS_BACKEND": "jax",
    "JAX_PLATFORMS": "cpu",
    "PET_LOCAL_ADDR": "127.0.0.1",  # torchrun's --local-addr
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
}


def name_of(page):
    return str(page.relative_to(ROOT))


def follow(page, folder, *before, **environment):
    """In a process of its own, since frameworks and clusters leave threads and global settings behind."""
    command = [sys.executable, Path(__file__).with_name("examples.py"), page, *before]
    environment |= ENVIRONMENT | {"KERAS_HOME": str(folder / "keras_home")}
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def tutorial_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    follow(DOCS / "tutorial.md", folder, "## 3.")
    return folder


def settings_of_a_bucket(request, file):
    """Puts the file in s3://my-bucket on loopback, and gives the variables that lead fsspec there."""
    import fsspec

    request.getfixturevalue("bucket")
    system = fsspec.filesystem("s3", skip_instance_cache=True)
    system.mkdir("my-bucket")
    system.put_file(str(file), f"my-bucket/{file.name}")
    options = fsspec.config.conf["s3"]
    return {f"FSSPEC_S3_{name.upper()}": options[name] for name in ("endpoint_url", "key", "secret")}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if not all(each.is_installation for each in examples_of(page))],
    ids=name_of,
)
def test_examples_run_as_shown(page, tmp_path, request):
    if page not in FROM_NOTHING:
        shutil.copytree(request.getfixturevalue("tutorial_files"), tmp_path, dirs_exist_ok=True)
    needs_bucket = any("s3://" in example.code for example in examples_of(page))
    follow(page, tmp_path, **settings_of_a_bucket(request, tmp_path / "weather.csv") if needs_bucket else {})


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1)\n```\n```text\n2\n```\n",
        "```python\nimport warnings, mmapmatrix as mm\nwarnings.warn('unshown', mm.MatrixWarning)\n```\n",
        "```sh\nfalse\ntrue\n```\n",
        "```sh\necho 'error: but it works'\n```\n```text\nerror: but it works\n```\n",
        "```py\nprint(1)\n```\n",
    ],
)
def test_a_wrong_example_is_noticed(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match="page.md:1"):
        run_examples(examples_of(tmp_path / "page.md"))


def test_the_named_targets_of_make_exist():
    named = set(re.findall(r"(?:^|`)make ([\w-]+)(?:`|$|  )", ALL_TEXT, re.MULTILINE))
    rules = (ROOT / "Makefile").read_text()
    rules += "".join((ROOT / name).read_text() for name in re.findall(r"^include (.*)", rules, re.MULTILINE))
    assert {"demo", "test"} <= named <= set(re.findall(r"^([\w-]+):", rules, re.MULTILINE))


def test_the_readme_opens_with_one_command_to_run_and_one_to_test():
    (commands,) = examples_of(ROOT / "README.md", before="\n## ")
    assert [line.partition("#")[0].strip() for line in commands.code.splitlines()] == ["make demo", "make test"]


def test_the_named_extras_exist_and_all_are_listed():
    extras = set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"])
    installed = ",".join(re.findall(r'"\.\[(.*?)]"', ALL_TEXT)).split(",")
    assert {*re.findall(r"`(\w+)`\sextra", ALL_TEXT), *installed} <= extras
    assert [name for name in extras if f"| `{name}` |" not in (DOCS / "api.md").read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", re.sub("`.*?`", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_leads_to_every_page_and_notebook():
    readme = (ROOT / "README.md").read_text()
    files = [*PAGES[1:], *ROOT.glob("notebooks/*.ipynb")]
    assert [name for name in map(name_of, files) if f"]({name})" not in readme] == []


def test_the_tests_of_the_promises_exist():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (DOCS / "guarantees.md").read_text())
    assert named
    assert [test for file, test in named if f"\ndef {test}(" not in (ROOT / "tests" / file).read_text()] == []


def test_the_api_page_has_every_public_name():
    page = (DOCS / "api.md").read_text()
    members = [name for name in dir(mm.Matrix) if not name.startswith("_")]
    public = "", ".decomposition", ".numpy", ".torch", ".regress"
    modules = [importlib.import_module(f"mmapmatrix{name}") for name in public]
    names = [*members, *(name for module in modules for name in module.__all__)]
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", page)] == []
    *_, torch, regress = modules
    assert inspect.signature(torch.MLPClassifier) == inspect.signature(torch.MLPRegressor)  # as the page says
    of_torch = [getattr(torch, name) for name in torch.__all__ if name != "MLPClassifier"]
    in_full = [mm.convert, mm.open, mm.create, mm.verify, *of_torch]
    for function in [*in_full, regress.LinearRegressor, regress.ElasticNetRegressor, regress.to_lightgbm]:
        parameters = inspect.signature(function).parameters.values()
        bare = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
        assert f"{function.__name__}{bare}`" in page
