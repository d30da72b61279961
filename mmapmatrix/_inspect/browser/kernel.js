// Questions to the kernel, as promises. widget.py lists them.

const PATIENCE_MS = 2000;

class Kernel {
  #model;
  #onSilenceChange;
  #waiting = new Map();
  #asked = 0;
  // Every display of one widget hears every answer, so each has ids of its own.
  #prefix = Math.random().toString(36);

  constructor(model, onSilenceChange) {
    this.#model = model;
    this.#onSilenceChange = onSilenceChange;
    model.on("msg:custom", this.#receive);
  }

  /** Whether an answer is overdue. */
  get isSilent() {
    return [...this.#waiting.values()].some((question) => question.isOverdue);
  }

  ask(name, args) {
    return new Promise((resolve, reject) => {
      const id = `${this.#prefix}-${this.#asked++}`;
      const question = { resolve, reject, isOverdue: false };
      question.timer = setTimeout(() => {
        question.isOverdue = true;
        this.#onSilenceChange();
      }, PATIENCE_MS);
      this.#waiting.set(id, question);
      try {
        this.#model.send({ id, name, arguments: args });
      } catch {
        // There is no kernel to send it to, which the timer reports like any other silence.
      }
    });
  }

  close() {
    this.#model.off("msg:custom", this.#receive);
    for (const question of this.#waiting.values()) clearTimeout(question.timer);
  }

  #receive = ({ id, answer, error }) => {
    const question = this.#waiting.get(id);
    if (!question) return;
    const wasSilent = this.isSilent;
    clearTimeout(question.timer);
    this.#waiting.delete(id);
    for (const other of this.#waiting.values()) other.isOverdue = false;
    if (wasSilent) this.#onSilenceChange();
    if (error) question.reject(new Error(error));
    else question.resolve(answer);
  };
}
