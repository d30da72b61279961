// The cells that the kernel sent last, and the widths that they need.

const CELL_PADDING = 20; // in pixels, as in browser.css
const NARROWEST = 5, USUAL = 10, WIDEST = 28; // in characters
const MARKS = 2; // the characters that a header's sort and menu marks take
const WIDE_CHARACTERS = /[\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\uff01-\uff60]/g;

class Page {
  constructor(top = 0, left = 0, { numbers = [], labels = null, columns = [] } = {}) {
    Object.assign(this, { top, left, numbers, labels, columns });
  }

  covers(rows, columns) {
    return (
      this.top <= rows.first && rows.stop <= this.top + this.numbers.length &&
      this.left <= columns.first && columns.stop <= this.left + this.columns.length
    );
  }

  // These give undefined for what is not on the page.
  number = (row) => this.numbers[row - this.top]?.toLocaleString("en-US");
  label = (row) => this.labels?.[row - this.top];
  column = (column) => this.columns[column - this.left];
  /** null is a missing value. */
  cell = (row, column) => this.column(column)?.cells[row - this.top];
}

/** In a monospaced font, where a Chinese, Japanese or Korean character takes the room of two. */
const widthOf = (text) => text.length + (text.match(WIDE_CHARACTERS)?.length ?? 0);

/** How many characters of a number stand from its decimal point on. */
const fractionLength = (text) => text.match(/[.e].*/)?.[0].length ?? 0;

/** Columns only ever grow, so that they do not jitter as the rows go by. */
class Widths {
  #needs = new Map();
  #number = "row".length;
  #label;

  constructor(labelName) {
    this.#label = labelName ? widthOf(labelName) + MARKS : 0;
    /** The font is monospaced. */
    this.characterPixels = 8;
  }

  fit(page) {
    const longest = (texts) => Math.max(0, ...texts.map(widthOf));
    this.#number = Math.max(this.#number, grouped(Math.max(0, ...page.numbers)).length);
    this.#label = Math.max(this.#label, longest(page.labels ?? []));
    page.columns.forEach(({ name, isText, cells }, at) => {
      const need = this.#needs.get(page.left + at) ?? { name: widthOf(name), whole: 0, fraction: 0 };
      for (const text of cells.filter((cell) => cell !== null)) {
        const fraction = isText ? 0 : fractionLength(text);
        need.fraction = Math.max(need.fraction, fraction);
        need.whole = Math.max(need.whole, widthOf(text) - fraction);
      }
      need.isText = isText;
      this.#needs.set(page.left + at, need);
    });
  }

  get number() {
    return this.#pixels(this.#number);
  }

  get label() {
    return this.#label && this.#pixels(Math.min(this.#label, WIDEST + 1)); // a time in nanoseconds fits
  }

  column(column) {
    const need = this.#needs.get(column);
    if (!need) return this.#pixels(USUAL);
    const cells = need.isText ? Math.min(need.whole, WIDEST) : need.whole + need.fraction; // no digit is ever cut
    return this.#pixels(Math.max(cells, clamp(need.name + MARKS, NARROWEST, WIDEST + MARKS)));
  }

  /** The padding on its right that brings a number's decimal point under the others. */
  indent(column, text) {
    return (this.#needs.get(column).fraction - fractionLength(text)) * this.characterPixels + CELL_PADDING / 2;
  }

  #pixels(characters) {
    return Math.ceil(characters * this.characterPixels) + CELL_PADDING + 1;
  }
}
