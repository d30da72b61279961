"""A real JupyterLab on loopback, seen through the system's Chromium. The benchmark uses it too."""

import ast
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE_SECONDS = 90
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},  # follows the page's colour scheme
    "notebook-extension/tracker": {"windowingMode": "none"},
}
SHOWN = """lines => lines.map(line => [...line.children].map(cell => cell.textContent))"""
PASTED = """async kind => (await (await navigator.clipboard.read())[0].getType(kind)).text()"""
EVALUATED = """async value => {
  const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
  const reply = await kernel.requestExecute({ code: "", silent: true, user_expressions: { value } }).done;
  return reply.content.user_expressions.value;
}"""

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@contextmanager
def serving(folder):
    """Gives the server's address and token. It reads none of the user's own settings."""
    home, token = folder / ".jupyter", secrets.token_hex(16)
    for name, values in SETTINGS.items():
        path = home / "lab" / "user-settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(places, str(home)) | {"JUPYTER_TOKEN": token}
    environment.pop("MPLBACKEND", None)
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        *("--LabApp.extension_manager=readonly", "--LabApp.news_url=None"),  # these would ask the internet
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    with open(home / "log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (home / f"jpserver-{server.pid}-open.html").exists():  # written after the file below
            assert server.poll() is None, (home / "log").read_text()
            assert time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.1)
        yield json.loads((home / f"jpserver-{server.pid}.json").read_text())["url"], token
    finally:
        server.terminate()
        server.wait()


@contextmanager
def notebook_in(folder, width=1280, height=900):
    """An empty notebook whose kernel runs in `folder`."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install Chromium (apt-get install chromium), or give its path in $CHROMIUM"
    kernel = {"name": "python3", "display_name": "Python 3"}
    empty = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata={"kernelspec": kernel})
    nbformat.write(empty, Path(folder, "test.ipynb"))
    with serving(Path(folder)) as (address, token), sync_playwright() as playwright:
        # No name resolves, so that neither the page nor Chromium itself can reach past this machine.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline])
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        notebook = Notebook(page)
        page.goto(f"{address}doc/tree/test.ipynb?token={token}&reset")
        notebook.wait_for_kernel()
        yield notebook


class Notebook:
    """It has one cell, whose output is taken to be a grid."""

    def __init__(self, page):
        self.page, self.hosts, self.errors = page, set(), []
        page.on("request", lambda request: self.hosts.add(urlsplit(request.url).hostname))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.output = page.locator(".jp-Cell-outputArea")
        self.grid = self.output.get_by_role("grid")
        self.status = self.output.get_by_role("status")
        self.menu = self.output.get_by_role("dialog")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def command(self, name):
        self.page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)

    def type(self, code):
        self.page.evaluate(
            "code => jupyterapp.shell.currentWidget.content.widgets[0].model.sharedModel.setSource(code)",
            code,
        )

    def run(self, code):
        self.type(code)
        self.command("notebook:run-cell")
        errors = self.output.locator('[data-mime-type="application/vnd.jupyter.stderr"]').all_inner_texts()
        assert not errors, errors

    def browse(self, matrix, arguments=""):
        """`matrix` is Python that may use `mm`. The kernel keeps it as `shown`, and the widget as `browser`."""
        self.run(f"import mmapmatrix as mm; shown = {matrix}; browser = shown.browse({arguments}); browser")
        return self.lines()

    def lines(self):
        """The texts on screen, the header first, once all have come."""
        expect(self.grid).to_have_attribute("aria-busy", "false")
        return self.grid.get_by_role("row").evaluate_all(SHOWN)

    def search(self, purpose, text):
        box = self.output.get_by_label(purpose)
        box.fill(text)
        box.press("Enter")

    def open_menu(self, column):
        self.grid.get_by_role("columnheader", name=column, exact=True).click()
        expect(self.menu).to_be_visible()
        return self.menu

    def lines_after(self, *chips):
        """The texts on screen, once these are the choices that the browser names."""
        expect(self.output.locator(".mm-chip > span")).to_have_text(list(chips))
        expect(self.menu).to_have_count(0)
        return self.lines()

    def clipboard(self, kind="text/plain"):
        self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        return self.page.evaluate(PASTED, kind)

    def evaluate(self, expression):
        """A value from the kernel that JSON can hold. The cell and its output stay as they are."""
        result = self.page.evaluate(EVALUATED, f"__import__('json').dumps({expression})")
        assert result["status"] == "ok", result
        return json.loads(ast.literal_eval(result["data"]["text/plain"]))

    def use_theme(self, scheme):
        self.page.emulate_media(color_scheme=scheme)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", str(scheme == "light").lower())
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
