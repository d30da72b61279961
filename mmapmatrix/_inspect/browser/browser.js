// The widget: the search boxes, the chips that name what was chosen, the grid, the status line and the Python.

const SILENCE = "Waiting for the kernel, which is busy or has stopped.";

const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

class Browser {
  #title = element("b", "");
  #origin = element("span", "");
  #chips = element("div", "mm-chips");
  #status = Object.assign(element("span", "mm-status"), { role: "status" });
  #progress = Object.assign(element("progress", ""), { hidden: true });
  #stop = Object.assign(button("", "Stop", () => this.#stopWork()), { hidden: true });
  #copying = element(
    "span",
    "mm-buttons",
    button("", "Copy", () => this.#copy(false)),
    button("", "Copy with names", () => this.#copy(true)),
  );
  #sortedSoFar = element("span", "");
  #more = element("div", "mm-more", this.#sortedSoFar, button("mm-link", "Sort more", () => this.#sortMore()));
  #code = element("code", "");
  #python = element("div", "mm-python", this.#code, button("", "Copy Python", () => this.#copyCode()));
  #hidesStandIn = element("style", "");
  /** What the last search or error had to say. It stands until the user moves on. */
  #note = "";
  /** The search that is under way, or else the last one. */
  #search = null;
  /** The filter or sort that is under way. */
  #change = null;
  #menu = null;

  constructor(model) {
    const about = (this.about = model.get("about"));
    this.model = model;
    this.kernel = new Kernel(model, () => this.#showStatus());
    this.grid = new Grid(about, model.get("shown"), this.kernel, {
      onDraw: () => this.#showStatus(),
      onPage: () => this.#showGrid(),
      onError: (error) => {
        this.#showGrid();
        this.#tell(error.message);
      },
      onMenu: (column, anchor) => this.#openMenu(column, anchor),
      onCopy: () => this.#copy(false),
      onEnd: () => this.#sortMore(),
    });

    const boxes = [this.#searchBox("find_row", "Go to row")];
    if (about.labels) boxes.push(this.#searchBox("find_label", "Go to label"));
    boxes.push(this.#searchBox("find_column", "Find column"));
    const heading = element("div", "mm-heading", this.#title, this.#origin);
    this.element = element(
      "div",
      "mm-browser mm-unanswered tex2jax_ignore mathjax_ignore", // MathJax would read "$" in a name as a formula
      element("div", "mm-toolbar", heading, element("div", "mm-boxes", ...boxes)),
      this.#chips,
      this.grid.element,
      element("div", "mm-footer", this.#progress, this.#stop, this.#status, this.#copying),
      this.#more,
      this.#python,
      this.#hidesStandIn,
    );
    this.element.dataset.lmSuppressShortcuts = "true"; // JupyterLab would take the keys for its own commands
    this.element.addEventListener("keydown", (event) => event.key === "Escape" && this.#stopWork());
    for (const type of ["keydown", "pointerdown", "wheel"]) {
      this.grid.element.addEventListener(type, () => (this.#note = ""), { capture: true, passive: true });
    }
    model.on("change:shown", this.#showChange);
    this.#showChoices();
  }

  close() {
    if (this.#change) this.kernel.ask("stop", {});
    this.#search = this.#change = null;
    this.model.off("change:shown", this.#showChange);
    this.kernel.close();
    this.grid.resizing.disconnect();
  }

  /** Until the kernel has answered once, the summary stands in for the grid. A live profile waits for the event. */
  #showGrid() {
    if (!this.element.classList.contains("mm-unanswered")) return;
    this.element.classList.remove("mm-unanswered");
    this.#hidesStandIn.textContent = `.${this.about.standIn} {display: none}`;
    this.element.dispatchEvent(new Event("mm-browser-shown", { bubbles: true }));
  }

  // ---- Sorting, filtering and hiding

  async #openMenu(column, anchor) {
    const asked = (this.#menu = {});
    const about = await this.kernel.ask("menu", { column: column.key }).catch((error) => this.#tell(error.message));
    if (!about || this.#menu !== asked) return;
    const menu = new Menu(column, about, this.kernel, (name, args) => this.#arrange(name, args));
    menu.element.addEventListener("close", () => {
      menu.element.remove();
      if (this.#menu === asked) this.grid.focus();
    });
    this.element.append(menu.element);
    menu.open(anchor);
  }

  /** Fails if the kernel refuses at once. A long scan goes on after this has returned. */
  async #arrange(name, args = {}) {
    const earlier = this.#change, change = (this.#change = {});
    this.#search = null;
    this.#note = "";
    try {
      this.#follow(change, await this.kernel.ask(name, args));
    } catch (error) {
      if (earlier) this.#arrangeOrTell("wait"); // its scan may still be running
      else if (this.#change === change) this.#change = null;
      throw error;
    }
  }

  #arrangeOrTell(name, args) {
    this.#arrange(name, args).catch((error) => this.#tell(error.message));
  }

  async #follow(change, answer) {
    while (this.#change === change && answer.doing) {
      this.#showProgress(answer.doing, answer.progress);
      answer = await this.kernel.ask("wait", {}).catch((error) => ({ note: error.message }));
    }
    if (this.#change !== change) return;
    this.#change = null;
    this.#showProgress();
    this.#tell(answer.note ?? "");
  }

  #sortMore() {
    if (!this.#more.hidden && !this.#change) this.#arrangeOrTell("sort_more");
  }

  #showChange = () => {
    this.#search = null;
    this.#showChoices();
    this.grid.show(this.model.get("shown"));
  };

  #showChoices() {
    const { title, origin, chips, code, rows, passingRows } = this.model.get("shown");
    const undo = (name, args) => () => {
      this.grid.focus(); // the button is about to go
      this.#arrangeOrTell(name, args);
    };
    const chip = ({ text, undo: name, arguments: args }) => {
      const remove = Object.assign(button("", "×", undo(name, args)), { ariaLabel: `Undo: ${text}`, title: "Undo" });
      return element("span", "mm-chip", element("span", "", text), remove);
    };
    this.#title.textContent = title;
    this.#origin.textContent = origin;
    this.#chips.replaceChildren(...chips.map(chip), button("mm-link", "Undo all", undo("reset")));
    this.#code.textContent = code;
    this.#chips.hidden = this.#python.hidden = !chips.length;
    this.#sortedSoFar.textContent = `These are the first ${grouped(rows)} of ${grouped(passingRows)} sorted rows.`;
    if (rows === passingRows && this.#more.contains(document.activeElement)) this.grid.focus();
    this.#more.hidden = rows === passingRows;
  }

  // ---- Copying

  #copy(withNames) {
    const range = this.grid.selection, count = (range.bottom - range.top) * (range.right - range.left);
    const contents = this.kernel.ask("copy", { ...range, with_names: withNames });
    this.#tellOfCopy(writeToClipboard(contents, ["text/plain", "text/html"]), counted(count, "cell"));
  }

  #copyCode() {
    const contents = Promise.resolve({ "text/plain": this.#code.textContent });
    this.#tellOfCopy(writeToClipboard(contents, ["text/plain"]), "the Python");
  }

  #tellOfCopy(writing, what) {
    writing.then(() => this.#tell(`Copied ${what}.`), (error) => this.#tell(error.message));
  }

  // ---- Searching

  #searchBox(name, purpose) {
    const box = input({});
    box.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && box.value) this.#find(name, box.value);
      if (event.key === "ArrowDown") this.grid.focus();
    });
    return element("label", "", element("span", "", purpose), box);
  }

  /** The same search again goes to the next match. */
  async #find(name, text) {
    const last = this.#search;
    const from = last?.name === name && last.text === text ? (last.again ?? 0) : 0;
    const search = (this.#search = { name, text });
    let answer = { resume: from };
    while (answer.resume !== undefined) {
      const start = answer.resume;
      answer = await this.kernel.ask(name, { text, start }).catch((error) => ({ note: error.message }));
      if (this.#search !== search) return;
      if (!this.#change) this.#showProgress(answer.resume && "Searching", answer.resume / this.grid.rows.count);
    }
    search.again = answer.again;
    this.#note = ((from && answer.noteAgain) || answer.note) ?? "";
    this.grid.jump(answer);
  }

  // ---- The status line

  /** Without `doing`, the work has ended. */
  #showProgress(doing, share) {
    if (!doing && document.activeElement === this.#stop) this.grid.focus();
    this.#progress.hidden = this.#stop.hidden = !doing;
    if (!doing) return;
    Object.assign(this.#progress, { value: share, ariaLabel: doing });
    this.#tell(`${doing}: ${Math.floor(100 * share)}%. Esc stops it.`);
  }

  #stopWork() {
    if (this.#progress.hidden) return;
    const note = this.#change ? "Stopped. The rows are as they were." : "The search was stopped.";
    const version = this.model.get("shown").version, stopping = this.#change && this.kernel.ask("stop", {});
    this.#search = this.#change = null;
    this.#showProgress();
    this.#tell(note);
    // The scan may have ended while the request to stop it was on its way.
    stopping?.then(() => this.model.get("shown").version !== version && this.#tell(""));
  }

  #tell(note) {
    this.#note = note;
    this.#showStatus();
  }

  #showStatus() {
    const note = this.kernel.isSilent ? SILENCE : this.#note;
    const { top, bottom, left, right } = this.grid.selection, isRange = (bottom - top) * (right - left) > 1;
    const range = `${counted(bottom - top, "row")} × ${counted(right - left, "column")} selected`;
    this.#status.textContent = note || (isRange ? range : this.grid.description);
    this.#status.classList.toggle("mm-note", Boolean(note));
    this.#copying.hidden = !isRange;
  }
}

export default {
  render({ model, el }) {
    const browser = new Browser(model);
    el.append(browser.element);
    return () => browser.close();
  },
};
