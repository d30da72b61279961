"""Running a page's examples in order, in the current folder, as a reader would.

| Block | What happens to it |
|---|---|
| `python` | It runs, with the names of the blocks before it. One that opens with `# NAME.py` is saved as that file |
| `sh` | bash runs it. One of `make` and `pip` commands is left to `test_pages.py`, which checks what they name |
| `text` | It must be what the block before it printed, warned included. `...` stands for any text |

An example that gives a warning has to show it.
"""

import contextlib
import doctest
import io
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import mmapmatrix as mm

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    place: str
    language: str
    code: str
    shown: str | None = None

    @property
    def is_installation(self):
        lines = self.code.splitlines()
        return self.language == "sh" and all(line.startswith(("make ", "pip install ")) for line in lines)


def examples_of(page, before=None):
    """Those of the whole page, or of the part above the heading `before`."""
    text, examples = page.read_text(), []
    for block in BLOCK.finditer(text[: text.index(before)] if before else text):
        language, code = block.groups()
        place = f"{page.name}:{len(text[: block.start()].splitlines()) + 1}"
        if language == "text":
            assert examples[-1].shown is None, f"{place} is the output of no example"
            examples[-1] = examples[-1]._replace(shown=code)
        else:
            assert language in ("python", "sh"), f"{place} cannot be run"
            examples.append(Example(place, language, code))
    return examples


def run_examples(examples):
    names = {"__name__": "example"}
    for example in examples:
        if example.is_installation:
            continue
        printed = _run_python(example, names) if example.language == "python" else _run_shell(example)
        if example.shown is None:
            assert not re.search("^(MatrixWarning|warning): ", printed, re.M), f"{example.place}:\n{printed}"
        else:
            leniency = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            is_as_shown = doctest.OutputChecker().check_output(example.shown, printed, leniency)
            assert is_as_shown, f"{example.place} printed:\n{printed}"


def _run_python(example, names):
    if script := re.match(r"# (\w+\.py)\n", example.code):
        Path(script[1]).write_text(example.code)
        return ""

    def show(message, category, *_):
        if issubclass(category, mm.MatrixWarning):
            print(f"MatrixWarning: {message}")

    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("always", mm.MatrixWarning)
        warnings.showwarning = show
        exec(compile(example.code, example.place, "exec"), names)
    return printed.getvalue()


def _run_shell(example):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", example.code],
        env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    shows_an_error = (example.shown or "").startswith("error: ")
    assert done.returncode == int(shows_an_error), f"{example.place}:\n{done.stdout}"
    return done.stdout


if __name__ == "__main__":
    run_examples(examples_of(Path(sys.argv[1]), *sys.argv[2:]))
