// The cells on screen, under a fixed header and beside fixed labels, and the ways to move among them.

const MISSING = "NaN";
const ROW_HEIGHT = 22;
const ROWS_AT_FIRST = 16;
const SPARE_ROWS = 16, SPARE_COLUMNS = 4; // fetched beyond each edge, so that a small move needs no wait
const DRAG_STEP_MS = 50; // between two steps of a selection that is dragged past an edge

class Grid {
  #page = new Page();
  #isFetching = false;
  /** Whether the view has changed since the cells on screen came. They stay until the new ones are there. */
  #isStale = false;
  #followsCursor = false;
  #isAtRightEnd = false;
  #wholeColumnsStop = 0;
  #table = element("div", "mm-table");
  #ruler = element("span", "mm-ruler", "0".repeat(100));

  /**
   * `onDraw` is called after each drawing, `onPage` when cells come, and `onError` with why they did not. `onMenu` gets
   * a column and its header's rectangle, `onCopy` answers Ctrl-C, and `onEnd` an attempt to go past the last row.
   */
  constructor(about, shown, kernel, handlers) {
    Object.assign(this, { about, shown, kernel }, handlers);
    this.start = shown.chips.length ? null : about.start;
    this.widths = new Widths(about.labels?.name);
    this.rows = new Axis(shown.rows, () => ROW_HEIGHT, true, () => this.#scrolled());
    this.columns = new Axis(shown.columns, (at) => this.widths.column(at), false, () => this.#scrolled());

    const table = this.#table;
    Object.assign(table, { tabIndex: 0, role: "grid", ariaReadOnly: "true", ariaMultiSelectable: "true" });
    table.setAttribute("aria-description", "Enter opens the menu of the current column.");
    table.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    table.addEventListener("pointerdown", (event) => this.#press(event));
    table.addEventListener("keydown", (event) => this.#pressKey(event));

    this.element = element("div", "mm-grid", table, this.rows.bar, this.columns.bar, this.#ruler);
    this.element.style.setProperty("--mm-row-height", `${ROW_HEIGHT}px`);
    this.element.style.setProperty("--mm-lines", clamp(shown.rows, 2, ROWS_AT_FIRST) + 1);
    this.resizing = new ResizeObserver(() => this.draw());
    this.resizing.observe(table);
  }

  /** The cell under the cursor in words, or nothing while it is not on the page. */
  get description() {
    const page = this.#page, row = this.rows.cursor, column = this.columns.cursor;
    const cell = page.cell(row, column);
    if (cell === undefined || this.#isStale) return "";
    const label = page.labels ? ` (${page.label(row)})` : "";
    return `Row ${page.number(row)}${label}, ${page.column(column).name}: ${cell ?? "missing"}`;
  }

  get selection() {
    const [top, bottom] = this.rows.selected, [left, right] = this.columns.selected;
    return { top, bottom, left, right };
  }

  /** Turns to another view. Only other rows, or another order, lead back to the top. */
  show(shown) {
    const { rows, columns } = this, hasOtherColumns = shown.columns !== columns.count;
    if (shown.order !== this.shown.order) rows.first = rows.cursor = 0;
    if (hasOtherColumns) this.widths = new Widths(this.about.labels?.name);
    [this.shown, rows.count, columns.count] = [shown, shown.rows, shown.columns];
    for (const axis of [rows, columns]) axis.reach = axis.cursor = clamp(axis.cursor, 0, axis.count - 1);
    this.#isStale = true;
    this.draw();
  }

  focus() {
    this.#table.focus({ preventScroll: true });
  }

  jump({ row, column }) {
    if (row !== undefined) this.rows.jump(row);
    if (column !== undefined) this.columns.jump(column);
    for (const axis of [this.rows, this.columns]) axis.reach = axis.cursor;
    this.#followsCursor ||= column !== undefined;
    this.draw();
  }

  draw() {
    if (!this.#table.clientWidth) return; // not on screen
    this.#layOut();
    if (this.start) {
      const start = this.start; // only now is it known how many rows fit around it
      this.start = null;
      return this.jump(start);
    }
    const isWhole = !this.#isStale && this.#page.covers(this.rows, this.columns);
    this.#table.ariaBusy = String(!isWhole);
    if (!this.#isStale) this.#drawCells();
    this.onDraw();
    if (!isWhole) this.#fetch();
  }

  #drawCells() {
    const table = this.#table, lines = [this.#header()];
    for (let row = this.rows.first; row < this.rows.stop; row++) lines.push(this.#line(row));
    if (!this.rows.count) lines.push(element("div", "mm-empty", "No row passes the filters."));
    if (table.contains(document.activeElement)) this.focus(); // a header that has the focus is about to be replaced
    table.replaceChildren(...lines);
    Object.assign(table, { ariaLabel: this.shown.title, ariaRowCount: this.rows.count + 1 });
    table.ariaColCount = this.columns.count;
    this.rows.drawBar();
    this.columns.drawBar();
  }

  #layOut() {
    const { rows, columns, widths } = this;
    // offsetWidth is rounded, and a column that lacks a hundredth of a pixel loses characters to an ellipsis.
    widths.characterPixels = (this.#ruler.offsetWidth + 1) / this.#ruler.textContent.length;
    rows.room = this.#table.clientHeight - ROW_HEIGHT;
    columns.room = this.#table.clientWidth - widths.number - widths.label;
    rows.scrollTo(rows.first);
    // A column's width is known only once it has come, and may then push what was sought off the screen.
    if (this.#followsCursor) columns.reveal(columns.reach);
    else columns.scrollTo(this.#isAtRightEnd ? Infinity : columns.first);
    this.#wholeColumnsStop = columns.first + columns.visible;
  }

  /** One question at a time, so that a fast drag skips the pages that it has already passed. */
  async #fetch() {
    if (this.#isFetching && !this.kernel.isSilent) return;
    const top = Math.max(this.rows.first - SPARE_ROWS, 0), bottom = this.rows.stop + SPARE_ROWS;
    const left = Math.max(this.columns.first - SPARE_COLUMNS, 0), right = this.columns.stop + SPARE_COLUMNS;
    const shown = this.shown;
    this.#isFetching = true;
    const answer = await this.kernel.ask("page", { top, bottom, left, right }).catch((error) => error);
    this.#isFetching = false;
    if (shown !== this.shown) return this.draw();
    if (answer instanceof Error) {
      if (top !== Math.max(this.rows.first - SPARE_ROWS, 0)) return this.draw();
      if (this.#isStale) this.#table.replaceChildren(); // the old cells must not pass for the new view's
      return this.onError(answer);
    }
    [this.#page, this.#isStale] = [new Page(top, left, answer), false];
    this.widths.fit(this.#page);
    this.onPage();
    this.draw();
  }

  #header() {
    const cells = [this.#box("columnheader", "mm-number", "row", this.widths.number)];
    if (this.about.labels) {
      const box = this.#heading(this.about.labels, "mm-label", this.widths.label);
      if (box.column) box.tabIndex = 0; // the cursor never comes here
      cells.push(box);
    }
    for (let at = this.columns.first; at < this.columns.stop; at++) {
      const column = this.#page.column(at);
      const box = this.#heading(column, "mm-name", this.widths.column(at));
      box.ariaColIndex = at + 1;
      box.classList.toggle("mm-text", Boolean(column?.isText));
      box.classList.toggle("mm-cut", at >= this.#wholeColumnsStop);
      box.classList.toggle("mm-current", at === this.columns.cursor);
      cells.push(box);
    }
    return Object.assign(element("div", "mm-line mm-header", ...cells), { role: "row", ariaRowIndex: 1 });
  }

  /** A header that opens its column's menu, and shows whether that sorts or filters. */
  #heading(column, className, width) {
    const box = this.#box("columnheader", className, column?.name, width), { sort, filtered } = this.shown;
    box.replaceChildren(element("span", "", box.textContent));
    if (typeof column?.key !== "string") return box;
    Object.assign(box, { column, ariaHasPopup: "dialog" });
    if (sort?.column === column.key) box.ariaSort = sort.isDescending ? "descending" : "ascending";
    box.classList.toggle("mm-filtered", filtered.includes(column.key));
    return box;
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
    box.ariaSelected = String(this.rows.isSelected(row) && this.columns.isSelected(column));
    box.classList.toggle("mm-cursor", row === this.rows.cursor && column === this.columns.cursor);
    return box;
  }

  #box(role, className, text = "", width) {
    const box = Object.assign(element("div", className, text), { role });
    if (widthOf(text) > WIDEST) box.title = text;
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
    else if (!isAcross && down > 0) this.onEnd();
    return hasMoved;
  }

  #turnWheel(event) {
    if (event.ctrlKey) return; // the page's zoom
    const unit = [1, ROW_HEIGHT, this.rows.room][event.deltaMode];
    const [across, down] = event.shiftKey ? [event.deltaX || event.deltaY, 0] : [event.deltaX, event.deltaY];
    if (this.#scrollBy(across * unit, down * unit)) event.preventDefault();
  }

  #press(press) {
    if (press.button !== 0) return;
    const table = this.#table, box = press.target.closest(".mm-line > div");
    press.preventDefault(); // the cell is about to be replaced, and the focus would be lost with it
    this.focus();
    if (box?.column) return this.#openMenu(box);
    if (press.pointerType === "touch") {
      let last = press;
      table.setPointerCapture(press.pointerId);
      table.onpointermove = (move) => {
        this.#scrollBy(last.clientX - move.clientX, last.clientY - move.clientY);
        last = move;
      };
      table.onlostpointercapture = () => (table.onpointermove = null);
    }
    if (!box || box.role === "columnheader") return;
    const row = box.parentElement.ariaRowIndex - 2, isWholeRow = box.role === "rowheader";
    if (press.pointerType !== "touch") this.#selectByDragging(press, isWholeRow);
    if (!isWholeRow) return this.#moveCursor(row, box.ariaColIndex - 1, press.shiftKey);
    this.rows.moveCursor(row, press.shiftKey);
    this.columns.selectAll();
    this.#scrolled();
  }

  /** The selection follows the pointer, and scrolls on while that is held past an edge. */
  #selectByDragging(press, isWholeRows) {
    const table = this.#table, { rows, columns, widths } = this;
    let timer;
    const follow = (move) => {
      clearTimeout(timer);
      const edges = table.getBoundingClientRect();
      const row = rows.itemAt(move.clientY - edges.top - table.clientTop - ROW_HEIGHT);
      const column = columns.itemAt(move.clientX - edges.left - table.clientLeft - widths.number - widths.label);
      const firsts = [rows.first, columns.first];
      rows.moveCursor(row, true);
      if (!isWholeRows) columns.moveCursor(column, true);
      this.#scrolled();
      if (rows.first !== firsts[0] || columns.first !== firsts[1]) timer = setTimeout(follow, DRAG_STEP_MS, move);
    };
    table.setPointerCapture(press.pointerId);
    // A click's own tremor must not select, least of all where the click has scrolled its cell into view.
    table.onpointermove = (move) => {
      if (Math.hypot(move.clientX - press.clientX, move.clientY - press.clientY) > 3) (table.onpointermove = follow)(move);
    };
    table.onlostpointercapture = () => {
      clearTimeout(timer);
      table.onpointermove = null;
    };
  }

  #openMenu(header) {
    const anchor = header.getBoundingClientRect();
    if (header.ariaColIndex) {
      this.columns.reach = this.columns.cursor = header.ariaColIndex - 1;
      this.rows.reach = this.rows.cursor;
      this.#scrolled();
    }
    this.onMenu(header.column, anchor);
  }

  #pressKey(event) {
    const { rows, columns } = this;
    const [row, column] = event.shiftKey ? [rows.reach, columns.reach] : [rows.cursor, columns.cursor];
    const isFar = event.ctrlKey || event.metaKey;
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
    if (event.key === "Enter" || event.key === "ContextMenu" || (event.key === "ArrowDown" && event.altKey)) {
      if (!event.target.column) this.#moveCursor(rows.cursor, columns.cursor);
      const header = event.target.column ? event.target : this.#table.querySelector(".mm-name.mm-current");
      if (header?.column) this.#openMenu(header);
    } else if (target) {
      if (target[0] > row && row === rows.count - 1) this.onEnd();
      if (event.key.startsWith("Page")) rows.scrollTo(rows.first + target[0] - row);
      this.#moveCursor(...target, event.shiftKey);
    } else if (isFar && event.key === "c") {
      if (rows.count) this.onCopy();
    } else if (isFar && event.key === "a") {
      for (const axis of [rows, columns]) axis.selectAll();
      this.#scrolled();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  #moveCursor(row, column, isExtending = false) {
    this.rows.moveCursor(row, isExtending);
    this.columns.moveCursor(column, isExtending);
    this.#followsCursor = true;
    this.draw();
  }
}
