// A part of a live profile: the findings, or the pages of columns. The kernel makes and escapes all the HTML.

const PATIENCE_MS = 2000;
const SILENCE = "Waiting for the kernel, which is busy or has stopped.";

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

class Part {
  body = element("div");
  note = element("div", { className: "mm-note", role: "alert" });
  /** For each kind of question, the latest one. The answers to earlier ones are out of date. */
  #waiting = new Map();

  constructor(model) {
    this.model = model;
    this.about = model.get("about");
    this.element = element("div");
    this.element.dataset.lmSuppressShortcuts = "true"; // JupyterLab would take the keys for its own commands
    this.element.addEventListener("click", (event) => {
      const button = event.target.closest("[data-finding]");
      if (button) this.#show(button);
    });
    model.on("msg:custom", this.#receive);
  }

  close() {
    this.model.off("msg:custom", this.#receive);
    for (const { timer } of this.#waiting.values()) clearTimeout(timer);
  }

  ask(name, args, use) {
    clearTimeout(this.#waiting.get(name)?.timer);
    const id = Math.random().toString(36);
    const timer = setTimeout(() => (this.note.textContent = SILENCE), PATIENCE_MS);
    this.#waiting.set(name, { id, timer, use });
    this.model.send({ id, name, arguments: args });
  }

  #receive = (answer) => {
    const question = [...this.#waiting.values()].find(({ id }) => id === answer.id);
    if (!question) return;
    clearTimeout(question.timer);
    this.note.textContent = answer.error ?? "";
    if (!answer.error) question.use(answer);
  };

  /** A second click on the same finding closes the browser. */
  #show(button) {
    const profile = this.element.closest(".mm-live-profile");
    const isOpen = button.ariaPressed === "true";
    profile.addEventListener("mm-browser-shown", bringIntoSight);
    this.ask("show", { number: isOpen ? null : Number(button.dataset.finding) }, () => {
      for (const each of profile.querySelectorAll("[data-finding]")) {
        each.ariaPressed = String(!isOpen && each.dataset.finding === button.dataset.finding);
        if (each.matches(".mm-show")) each.textContent = each.ariaPressed === "true" ? "Hide" : "Show";
      }
    });
  }
}

/** The browser has a height only once its first cells have come, which it tells by an event. */
function bringIntoSight(event) {
  event.target.scrollIntoView({ block: "nearest" });
}

function startFindings(part) {
  part.ask("findings", {}, ({ html }) => {
    part.body.innerHTML = html;
    const hidesSaved = element("style", { textContent: `.${part.about.saved} {display: none}` });
    part.element.append(hidesSaved, part.body, part.note);
    part.element.className = "mm-live";
  });
}

function startColumns(part) {
  let place = { page: 0, last: 0 };
  const search = element("input", { type: "search", spellcheck: false, oninput: () => turnTo(0) });
  const flagged = element("input", { type: "checkbox", onchange: () => turnTo(0) });
  const status = element("span", { className: "mm-pages", ariaLive: "polite" });
  const turns = [
    ["First", () => 0],
    ["Previous", () => place.page - 1],
    ["Next", () => place.page + 1],
    ["Last", () => place.last],
  ].map(([name, page]) => element("button", { onclick: () => turnTo(page()) }, name));
  const toolbar = element(
    "div",
    { className: "mm-pager" },
    element("label", {}, "Columns named", search),
    element("label", {}, flagged, "Only with findings"),
    status,
    ...turns,
  );

  function turnTo(page) {
    part.ask("columns", { page, text: search.value, flagged: flagged.checked }, (answer) => {
      place = answer;
      part.body.innerHTML = answer.html;
      status.textContent = answer.status;
      turns.forEach((button, at) => (button.disabled = answer.page === (at < 2 ? 0 : answer.last)));
      if (part.element.className) return;
      part.element.append(...(part.about.hasPages ? [toolbar] : []), part.note, part.body);
      part.element.className = "mm-live";
    });
  }
  turnTo(0);
}

export default {
  render({ model, el }) {
    const part = new Part(model);
    el.append(part.element);
    (part.about.part === "findings" ? startFindings : startColumns)(part);
    return () => part.close();
  },
};
