// The rows or the columns: which of them are on screen, and their scrollbar.
//
// Browsers cap an element's size at some millions of pixels, so their own scrolling cannot span a billion rows.
// Here the scrollbar is scaled, and the wheel and the keys move by exact steps.

const SMALLEST_THUMB = 24;

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

const grouped = (count) => count.toLocaleString("en-US");

/** Text goes in as text, never as HTML. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

class Axis {
  first = 0;
  cursor = 0;
  /** The other end of the selection, which reaches from the cursor to here. */
  reach = 0;
  /** The pixels that there are for its items. */
  room = 0;
  #pixelsLeftOver = 0;
  #thumb = element("div", "mm-thumb");

  /** `sizeOf` gives an item's pixels, and `onScroll` is called when the scrollbar is used. */
  constructor(count, sizeOf, isVertical, onScroll) {
    Object.assign(this, { count, sizeOf, isVertical });
    this.bar = element("div", `mm-bar mm-${isVertical ? "vertical" : "horizontal"}`, this.#thumb);
    this.bar.addEventListener("pointerdown", (event) => this.#drag(event, onScroll));
  }

  /** How many items are wholly on screen. */
  get visible() {
    return this.#fitting(this.first, 1);
  }

  /** Where the items end that are on screen even in part. */
  get stop() {
    return Math.min(this.first + this.visible + (this.isVertical ? 0 : 1), this.count);
  }

  get lastFirst() {
    return Math.max(this.count - this.#fitting(this.count - 1, -1), 0);
  }

  /** The start and the stop of the selection. */
  get selected() {
    return [Math.min(this.cursor, this.reach), Math.min(Math.max(this.cursor, this.reach) + 1, this.count)];
  }

  isSelected(at) {
    const [start, stop] = this.selected;
    return start <= at && at < stop;
  }

  /** The item at so many pixels from the first. Beyond either edge, it is the next one there. */
  itemAt(pixels) {
    let at = this.first;
    for (let end = this.sizeOf(at); end <= Math.min(pixels, this.room); end += this.sizeOf(at)) at++;
    return pixels < 0 ? at - 1 : at;
  }

  scrollTo(first) {
    this.first = clamp(first, 0, this.lastFirst);
  }

  /** Gives false at the end, where the notebook should scroll instead. */
  scrollByPixels(pixels) {
    if (pixels < 0 ? this.first === 0 : this.first >= this.lastFirst) return false;
    const size = this.sizeOf(this.first);
    const steps = Math.trunc((this.#pixelsLeftOver + pixels) / size);
    this.#pixelsLeftOver += pixels - steps * size;
    this.scrollTo(this.first + steps);
    return true;
  }

  /** Scrolls as little as shows it. */
  reveal(at) {
    this.scrollTo(clamp(this.first, at + 1 - this.#fitting(at, -1), at));
  }

  /** With `isExtending` the cursor stays, and the selection reaches from it. */
  moveCursor(to, isExtending = false) {
    this.reach = clamp(to, 0, this.count - 1);
    if (!isExtending) this.cursor = this.reach;
    this.reveal(this.reach);
  }

  selectAll() {
    [this.cursor, this.reach] = [0, Math.max(this.count - 1, 0)];
  }

  /** What is off screen is put in the middle, among its neighbours. */
  jump(to) {
    if (to < this.first || to >= this.first + this.visible) this.scrollTo(to - Math.floor(this.visible / 2));
    this.moveCursor(to);
  }

  drawBar() {
    const { length, travel } = this.#thumbSize();
    const [start, size] = this.isVertical ? ["top", "height"] : ["left", "width"];
    this.#thumb.style[size] = `${length}px`;
    this.#thumb.style[start] = `${(travel * this.first) / (this.lastFirst || 1)}px`;
    this.bar.style.visibility = this.lastFirst ? "" : "hidden";
  }

  /** How many items fit, going from `from` in the direction `step`. One always counts. */
  #fitting(from, step) {
    let fitting = 0;
    for (let at = from, used = 0; at >= 0 && at < this.count; at += step, fitting++) {
      used += this.sizeOf(at);
      if (used > this.room) break;
    }
    return Math.max(fitting, 1);
  }

  #thumbSize() {
    const track = this.isVertical ? this.bar.clientHeight : this.bar.clientWidth;
    const length = Math.max(track * (1 - this.lastFirst / (this.count || 1)), SMALLEST_THUMB);
    return { length, travel: Math.max(track - length, 1) };
  }

  /** A press beside the thumb brings the thumb there first. */
  #drag(press, onScroll) {
    const [pointer, edge] = this.isVertical ? ["clientY", "top"] : ["clientX", "left"];
    const { length, travel } = this.#thumbSize();
    const isOnThumb = press.target === this.#thumb;
    const share = isOnThumb
      ? this.first / this.lastFirst
      : (press[pointer] - this.bar.getBoundingClientRect()[edge] - length / 2) / travel;
    const follow = (event) => {
      this.scrollTo(Math.round((share + (event[pointer] - press[pointer]) / travel) * this.lastFirst));
      onScroll();
    };
    press.preventDefault();
    this.bar.setPointerCapture(press.pointerId);
    this.bar.onpointermove = follow;
    this.bar.onlostpointercapture = () => (this.bar.onpointermove = null);
    follow(press);
  }
}
