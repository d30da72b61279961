// The widget: the search boxes, the grid and the status line.

const SILENCE = "Waiting for the kernel, which is busy or has stopped.";

class Browser {
  #status = Object.assign(element("span", "mm-status"), { role: "status" });
  #progress = Object.assign(element("progress", ""), { hidden: true });
  #hidesStandIn = element("style", "");
  /** What the last search or error had to say. It stands until the user moves on. */
  #note = "";
  /** The search that is under way, or else the last one. */
  #search = null;

  constructor(model) {
    const about = (this.about = model.get("about"));
    this.kernel = new Kernel(model, () => this.#showStatus());
    this.grid = new Grid(about, this.kernel, {
      onDraw: () => this.#showStatus(),
      onPage: () => this.#showGrid(),
      onError: (error) => {
        this.#showGrid();
        this.#tell(error.message);
      },
    });

    const boxes = [this.#searchBox("find_row", "Go to row")];
    if (about.labelName) boxes.push(this.#searchBox("find_label", "Go to label"));
    boxes.push(this.#searchBox("find_column", "Find column"));
    const heading = element("div", "mm-heading", element("b", "", about.title), element("span", "", about.origin));
    this.element = element(
      "div",
      "mm-browser mm-unanswered tex2jax_ignore mathjax_ignore", // MathJax would read "$" in a name as a formula
      element("div", "mm-toolbar", heading, element("div", "mm-boxes", ...boxes)),
      this.grid.element,
      element("div", "mm-footer", this.#progress, this.#status),
      this.#hidesStandIn,
    );
    this.element.dataset.lmSuppressShortcuts = "true"; // JupyterLab would take the keys for its own commands
    this.element.addEventListener("keydown", (event) => event.key === "Escape" && this.#stopSearch());
    for (const type of ["keydown", "pointerdown", "wheel"]) {
      this.grid.element.addEventListener(type, () => (this.#note = ""), { capture: true, passive: true });
    }
  }

  close() {
    this.#search = null;
    this.kernel.close();
    this.grid.resizing.disconnect();
  }

  /** Until the kernel has answered once, the summary stands in for the grid. */
  #showGrid() {
    this.element.classList.remove("mm-unanswered");
    this.#hidesStandIn.textContent ||= `.${this.about.standIn} {display: none}`;
  }

  #searchBox(name, purpose) {
    const box = Object.assign(element("input", ""), { placeholder: purpose, ariaLabel: purpose, spellcheck: false });
    box.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && box.value) this.#find(name, box.value);
      if (event.key === "ArrowDown") this.grid.focus();
    });
    return box;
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
      this.#showProgress(answer.resume);
    }
    search.again = answer.again;
    this.#note = ((from && answer.noteAgain) || answer.note) ?? "";
    this.grid.jump(answer);
  }

  #showProgress(rowsDone) {
    this.#progress.hidden = rowsDone === undefined;
    if (this.#progress.hidden) return;
    this.#progress.value = rowsDone / this.about.rows;
    this.#tell("Searching. Esc stops it.");
  }

  #stopSearch() {
    if (this.#progress.hidden) return;
    this.#search = null;
    this.#progress.hidden = true;
    this.#tell("The search was stopped.");
  }

  #tell(note) {
    this.#note = note;
    this.#showStatus();
  }

  #showStatus() {
    const note = this.kernel.isSilent ? SILENCE : this.#note;
    this.#status.textContent = note || this.grid.description;
    this.#status.classList.toggle("mm-note", Boolean(note));
  }
}

export default {
  render({ model, el }) {
    const browser = new Browser(model);
    el.append(browser.element);
    return () => browser.close();
  },
};
