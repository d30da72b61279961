// A header's menu, which sorts, filters and hides. conditions.py reads its form.

const ORDERS = {
  times: ["Sort earliest first", "Sort latest first"],
  durations: ["Sort shortest first", "Sort longest first"],
  numbers: ["Sort smallest first", "Sort largest first"],
  other: ["Sort ascending", "Sort descending"],
};
const BOUNDS = { times: ["From", "Before"], other: ["At least", "Below"] };
const EXAMPLES = { times: "2024-01-31 18:30", durations: "90s, 5min or 2h" };
const MENU_MARGIN = 8; // the pixels that stay free at the window's edges

function button(className, text, onClick) {
  return Object.assign(element("button", className, text), { type: "button", onclick: onClick });
}

const input = (properties) => Object.assign(element("input", ""), { spellcheck: false, autocomplete: "off" }, properties);

class Menu {
  #problem = Object.assign(element("p", "mm-problem"), { role: "alert" });

  /**
   * `column` has a `key` and a `name`, and `about` is the kernel's answer to "menu". `arrange` asks the kernel for a
   * change, and its promise fails if that is refused at once.
   */
  constructor(column, about, kernel, arrange) {
    Object.assign(this, { key: column.key, about, kernel, arrange });
    const parts = [element("div", "mm-menu-title", column.name)];
    if (about.kind !== "complex") {
      const sort = (text, at) => this.#item(text, "sort", { column: this.key, is_descending: at === 1 });
      parts.push(...(ORDERS[about.kind] ?? ORDERS.other).map(sort));
    }
    if (about.canHide) parts.push(this.#item("Hide column", "hide", { column: this.key }));
    // A modal dialog stands above the output's edges, keeps the focus within itself, and closes on Escape.
    this.element = element("dialog", "mm-menu", element("div", "", ...parts, this.#form()));
    this.element.ariaLabel = `Menu of ${column.name}`;
    this.element.addEventListener("click", (event) => {
      if (event.target === this.element && this.isPressedOutside) this.element.close();
    });
    this.element.addEventListener("pointerdown", (event) => (this.isPressedOutside = event.target === this.element));
    this.element.addEventListener("keydown", (event) => this.#pressKey(event));
  }

  /** It hangs under `anchor`, a rectangle, as far as the window allows. */
  open(anchor) {
    const dialog = this.element;
    dialog.showModal();
    const left = Math.min(anchor.left, innerWidth - dialog.offsetWidth - MENU_MARGIN);
    const top = Math.min(anchor.bottom, innerHeight - dialog.offsetHeight - MENU_MARGIN);
    Object.assign(dialog.style, { left: `${Math.max(left, 0)}px`, top: `${Math.max(top, 0)}px` });
  }

  #item(text, name, args) {
    return button("mm-item", text, () => this.#ask(name, args));
  }

  /** A refusal keeps the menu open, so that a slip in a bound can be mended. */
  #ask(name, args) {
    this.arrange(name, args).then(
      () => this.element.close(),
      (error) => (this.#problem.textContent = error.message),
    );
  }

  #form() {
    const { fields, read } = this.about.kind === "categories" ? this.#checklist() : this.#boxes();
    const buttons = element("div", "mm-buttons", element("button", "mm-primary", "Filter"));
    if (this.about.filter) buttons.append(button("", "Remove filter", () => this.#ask("filter", { column: this.key })));
    const form = element("form", "", ...fields, this.#problem, buttons);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#ask("filter", { column: this.key, form: read() });
    });
    return form;
  }

  /** The fields for a range or a text, and the function that reads them. */
  #boxes() {
    const { kind, zone } = this.about, filled = this.about.filter ?? {};
    const [low, high] = BOUNDS[kind] ?? BOUNDS.other;
    const labels = { text: { text: "Equal to" }, complex: {} }[kind] ?? { low, high };
    const boxes = Object.keys(labels).map((name) => input({ name, value: filled[name] ?? "" }));
    const missing = input({ type: "checkbox", checked: Boolean(filled.missing) });
    missing.onchange = () => boxes.forEach((box) => (box.disabled = missing.checked));
    missing.onchange();
    const fields = boxes.map((box) => element("label", "mm-field", element("span", "", labels[box.name]), box));
    if (EXAMPLES[kind]) fields.push(element("p", "mm-hint", `Such as ${EXAMPLES[kind]}${zone ? `, in ${zone}` : ""}`));
    fields.push(element("label", "mm-check", missing, "Only missing values"));
    const typed = () => boxes.filter((box) => (kind === "text" ? box.value : box.value.trim()));
    const read = () => Object.fromEntries(missing.checked ? [["missing", true]] : typed().map((it) => [it.name, it.value]));
    return { fields, read };
  }

  /** The fields for categories, among which null is a missing value. Ticks outlast a search. */
  #checklist() {
    const ticked = new Set(this.about.filter?.categories);
    const list = Object.assign(element("div", "mm-checklist"), { role: "group", ariaLabel: "Categories to keep" });
    const search = input({ type: "search", placeholder: "Search", ariaLabel: "Search the categories" });
    const count = element("span", "");
    let listing = this.about;

    const listed = () => (search.value ? listing.categories : [...listing.categories, [null, "missing"]]);
    const showCount = () => (count.textContent = ticked.size ? `${grouped(ticked.size)} ticked` : "Tick those to keep");
    const draw = () => {
      const lines = listed().map(([text, shown]) => {
        const box = input({ type: "checkbox", checked: ticked.has(text) });
        box.onchange = () => {
          ticked[box.checked ? "add" : "delete"](text);
          showCount();
        };
        return element("label", "mm-check", box, element(text === null ? "i" : "span", "", shown));
      });
      if (listing.hasMore) lines.push(element("p", "mm-hint", "Search to reach the others."));
      list.replaceChildren(...(lines.length ? lines : [element("p", "mm-hint", "No category has that text.")]));
      all.disabled = listing.hasMore; // it would pass for all the categories, and tick only the first
      showCount();
    };
    const all = button("mm-link", "All", () => {
      for (const [text] of listed()) ticked.add(text);
      draw();
    });
    const none = button("mm-link", "None", () => {
      ticked.clear();
      draw();
    });
    search.oninput = async () => {
      const text = search.value;
      try {
        const answer = await this.kernel.ask("categories", { column: this.key, search: text });
        if (text !== search.value) return;
        listing = answer;
        draw();
      } catch (error) {
        this.#problem.textContent = error.message;
      }
    };
    draw();
    const fields = [element("div", "mm-ticks", count, all, none), list];
    if (listing.categories.length > 8) fields.unshift(search);
    return { fields, read: () => (ticked.size ? { categories: [...ticked] } : {}) };
  }

  /** The arrows move as in any menu, and Enter filters from a checkbox too. */
  #pressKey(event) {
    event.stopPropagation();
    if (event.key === "Escape") {
      event.preventDefault();
      this.element.close();
    } else if (event.key === "Enter" && event.target.type === "checkbox") {
      event.preventDefault();
      event.target.form.requestSubmit();
    } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      const controls = [...this.element.querySelectorAll(":is(button, input):enabled")];
      const next = controls.indexOf(event.target) + (event.key === "ArrowDown" ? 1 : -1);
      controls.at(next % controls.length).focus();
    }
  }
}
