// The cells on screen, under a fixed header and beside fixed labels, and the ways to move among them.

const MISSING = "NaN";
const ROW_HEIGHT = 22;
const ROWS_AT_FIRST = 16;
const SPARE_ROWS = 16, SPARE_COLUMNS = 4; // fetched beyond each edge, so that a small move needs no wait

class Grid {
  #page = new Page();
  #isFetching = false;
  #followsCursor = false;
  #isAtRightEnd = false;
  #wholeColumnsStop = 0;
  #table = element("div", "mm-table");
  #ruler = element("span", "mm-ruler", "0".repeat(100));

  /** `onDraw` is called after each drawing, `onPage` when cells come, and `onError` with why they did not. */
  constructor(about, kernel, { onDraw, onPage, onError }) {
    Object.assign(this, { about, kernel, onDraw, onPage, onError });
    this.widths = new Widths(about.labelName);
    this.rows = new Axis(about.rows, () => ROW_HEIGHT, true, () => this.#scrolled());
    this.columns = new Axis(about.columns, (at) => this.widths.column(at), false, () => this.#scrolled());

    const table = this.#table;
    Object.assign(table, { tabIndex: 0, role: "grid", ariaLabel: about.title, ariaReadOnly: "true" });
    Object.assign(table, { ariaRowCount: about.rows + 1, ariaColCount: about.columns });
    table.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    table.addEventListener("pointerdown", (event) => this.#press(event));
    table.addEventListener("keydown", (event) => this.#pressKey(event));

    this.element = element("div", "mm-grid", table, this.rows.bar, this.columns.bar, this.#ruler);
    this.element.style.setProperty("--mm-row-height", `${ROW_HEIGHT}px`);
    this.element.style.setProperty("--mm-lines", Math.min(about.rows, ROWS_AT_FIRST) + 1);
    this.resizing = new ResizeObserver(() => this.draw());
    this.resizing.observe(table);
  }

  /** The cell under the cursor in words, or nothing while it is not on the page. */
  get description() {
    const page = this.#page, row = this.rows.cursor, column = this.columns.cursor;
    const cell = page.cell(row, column);
    if (cell === undefined) return "";
    const label = page.labels ? ` (${page.label(row)})` : "";
    return `Row ${page.number(row)}${label}, ${page.column(column).name}: ${cell ?? "missing"}`;
  }

  focus() {
    this.#table.focus({ preventScroll: true });
  }

  jump({ row, column }) {
    if (row !== undefined) this.rows.jump(row);
    if (column !== undefined) this.columns.jump(column);
    this.#followsCursor ||= column !== undefined;
    this.draw();
  }

  draw() {
    if (!this.#table.clientWidth) return; // not on screen
    this.#layOut();
    const lines = [this.#header()];
    for (let row = this.rows.first; row < this.rows.stop; row++) lines.push(this.#line(row));
    const isWhole = this.#page.covers(this.rows, this.columns);
    this.#table.replaceChildren(...lines);
    this.#table.ariaBusy = String(!isWhole);
    this.rows.drawBar();
    this.columns.drawBar();
    this.onDraw();
    if (!isWhole) this.#fetch();
  }

  #layOut() {
    const { rows, columns, widths } = this;
    widths.characterPixels = this.#ruler.offsetWidth / this.#ruler.textContent.length;
    rows.room = this.#table.clientHeight - ROW_HEIGHT;
    columns.room = this.#table.clientWidth - widths.number - widths.label;
    rows.scrollTo(rows.first);
    // A column's width is known only once it has come, and may then push what was sought off the screen.
    if (this.#followsCursor) columns.moveCursor(columns.cursor);
    else columns.scrollTo(this.#isAtRightEnd ? Infinity : columns.first);
    this.#wholeColumnsStop = columns.first + columns.visible;
  }

  /** One question at a time, so that a fast drag skips the pages that it has already passed. */
  async #fetch() {
    if (this.#isFetching && !this.kernel.isSilent) return;
    const top = Math.max(this.rows.first - SPARE_ROWS, 0), bottom = this.rows.stop + SPARE_ROWS;
    const left = Math.max(this.columns.first - SPARE_COLUMNS, 0), right = this.columns.stop + SPARE_COLUMNS;
    this.#isFetching = true;
    try {
      this.#page = new Page(top, left, await this.kernel.ask("page", { top, bottom, left, right }));
    } catch (error) {
      this.#isFetching = false;
      const hasMoved = top !== Math.max(this.rows.first - SPARE_ROWS, 0);
      return hasMoved ? this.draw() : this.onError(error);
    }
    this.#isFetching = false;
    this.widths.fit(this.#page);
    this.onPage();
    this.draw();
  }

  #header() {
    const cells = [this.#box("columnheader", "mm-number", "row", this.widths.number)];
    if (this.widths.label) cells.push(this.#box("columnheader", "mm-label", this.about.labelName, this.widths.label));
    for (let at = this.columns.first; at < this.columns.stop; at++) {
      const column = this.#page.column(at);
      const box = this.#box("columnheader", "mm-name", column?.name, this.widths.column(at));
      box.classList.toggle("mm-text", Boolean(column?.isText));
      box.classList.toggle("mm-cut", at >= this.#wholeColumnsStop);
      box.classList.toggle("mm-current", at === this.columns.cursor);
      cells.push(box);
    }
    return Object.assign(element("div", "mm-line mm-header", ...cells), { role: "row", ariaRowIndex: 1 });
  }

  #line(row) {
    const page = this.#page;
    const cells = [this.#box("rowheader", "mm-number", page.number(row), this.widths.number)];
    if (this.widths.label) cells.push(this.#box("rowheader", "mm-label", page.label(row), this.widths.label));
    for (let column = this.columns.first; column < this.columns.stop; column++) cells.push(this.#cell(row, column));
    const line = Object.assign(element("div", "mm-line", ...cells), { role: "row", ariaRowIndex: row + 2 });
    line.classList.toggle("mm-current", row === this.rows.cursor);
    return line;
  }

  #cell(row, column) {
    const value = this.#page.cell(row, column), text = value === null ? MISSING : value;
    const box = this.#box("gridcell", "mm-cell", text, this.widths.column(column));
    if (this.#page.column(column)?.isText) box.classList.add("mm-text");
    else if (value) box.style.paddingRight = `${this.widths.indent(column, text)}px`;
    box.classList.toggle("mm-missing", value === null);
    box.classList.toggle("mm-cut", column >= this.#wholeColumnsStop);
    box.ariaColIndex = column + 1;
    box.ariaSelected = String(row === this.rows.cursor && column === this.columns.cursor);
    return box;
  }

  #box(role, className, text = "", width) {
    const box = Object.assign(element("div", className, text), { role });
    if (text.length > WIDEST) box.title = text;
    box.style.width = `${width}px`;
    return box;
  }

  #scrolled() {
    this.#followsCursor = false;
    this.#isAtRightEnd = this.columns.first > 0 && this.columns.first >= this.columns.lastFirst;
    this.draw();
  }

  /** Along whichever axis moves the most. Gives whether there was any further to go. */
  #scrollBy(across, down) {
    const isAcross = Math.abs(across) > Math.abs(down);
    const hasMoved = isAcross ? this.columns.scrollByPixels(across) : this.rows.scrollByPixels(down);
    if (hasMoved) this.#scrolled();
    return hasMoved;
  }

  #turnWheel(event) {
    if (event.ctrlKey) return; // the page's zoom
    const unit = [1, ROW_HEIGHT, this.rows.room][event.deltaMode];
    const [across, down] = event.shiftKey ? [event.deltaX || event.deltaY, 0] : [event.deltaX, event.deltaY];
    if (this.#scrollBy(across * unit, down * unit)) event.preventDefault();
  }

  #press(press) {
    const table = this.#table, cell = press.target.closest(".mm-cell");
    press.preventDefault(); // the cell is about to be replaced, and the focus would be lost with it
    this.focus();
    if (press.pointerType === "touch") {
      let last = press;
      table.setPointerCapture(press.pointerId);
      table.onpointermove = (move) => {
        this.#scrollBy(last.clientX - move.clientX, last.clientY - move.clientY);
        last = move;
      };
      table.onlostpointercapture = () => (table.onpointermove = null);
    }
    if (cell) this.#moveCursor(cell.parentElement.ariaRowIndex - 2, cell.ariaColIndex - 1);
  }

  #pressKey(event) {
    const { rows, columns } = this;
    const row = rows.cursor, column = columns.cursor, isFar = event.ctrlKey || event.metaKey;
    const step = isFar ? Infinity : 1;
    const target = {
      ArrowUp: [row - step, column],
      ArrowDown: [row + step, column],
      ArrowLeft: [row, column - step],
      ArrowRight: [row, column + step],
      PageUp: [row - rows.visible, column],
      PageDown: [row + rows.visible, column],
      Home: [isFar ? 0 : row, 0],
      End: [isFar ? Infinity : row, Infinity],
    }[event.key];
    if (target) {
      if (event.key.startsWith("Page")) rows.scrollTo(rows.first + target[0] - row);
      this.#moveCursor(...target);
    } else if (isFar && event.key === "c") {
      navigator.clipboard?.writeText(this.#page.cell(row, column) ?? "");
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  #moveCursor(row, column) {
    this.rows.moveCursor(row);
    this.columns.moveCursor(column);
    this.#followsCursor = true;
    this.draw();
  }
}
