// One document's text on its way to the kernel. One edit is in flight at a time, and until the kernel has
// the text the browser's own storage keeps it, so neither a reload nor a dead kernel loses a keystroke.

// Half a line of YAML is often valid and means something else, and each save of Rego restarts OPA.
const WAITS_FOR_A_PAUSE = ["yaml", "rego"];
const PAUSE_MS = 350;

export class Session {
  #store;
  #slot;
  #listeners = new Set();
  #timer;
  #flight = null;

  constructor(store, doc) {
    this.#store = store;
    this.#slot = `evaluator-workbench:1:${store.panelState("shell").id}:${doc.key}`;
    this.doc = doc;
    this.error = null;
    this.editorState = null; // Keeps the undo history while another tab is open.
    const unsent = JSON.parse(stored((storage) => storage.getItem(this.#slot)) ?? "null");
    this.text = unsent?.text ?? doc.text;
    this.base = unsent?.base ?? doc.base;
    this.dirty = this.text !== doc.text;
    this.flush();
  }

  subscribe(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  type(text) {
    this.text = text;
    this.dirty = true;
    clearTimeout(this.#timer);
    if (WAITS_FOR_A_PAUSE.includes(this.doc.language)) this.#timer = setTimeout(() => this.flush(), PAUSE_MS);
    else this.flush();
    this.#changed(); // Last, so that the kernel works while the browser stores and draws.
  }

  /** The kernel's latest view of the document. */
  receive(doc) {
    if (doc.stamp <= this.doc.stamp) return;
    this.doc = doc;
    if (this.error && doc.text !== this.text) return void this.flush();
    if (this.error) [this.error, this.dirty] = [null, false];
    this.#changed();
  }

  flush() {
    clearTimeout(this.#timer);
    if (this.dirty) this.#flight ??= this.#send().finally(() => (this.#flight = null));
    return this.#flight;
  }

  async #send() {
    while (this.dirty) {
      const { text, base, doc: known } = this;
      try {
        const doc = await this.#store.send("shell.edit", { key: this.doc.key, text, base });
        if (doc.stamp > this.doc.stamp) this.doc = doc;
        [this.base, this.dirty, this.error] = [doc.base, this.text !== text, null];
      } catch (error) {
        this.error = error.message;
        // A view that overtook the refusal may come from a file that is mended by now.
        if (this.doc !== known && this.doc.text !== this.text) continue;
        if (this.doc !== known) [this.error, this.dirty] = [null, false];
      }
      this.#changed();
      if (this.error && this.text === text) return; // Even a refused text is kept, so the last one must go.
    }
  }

  #changed() {
    if (!this.dirty) ({ text: this.text, base: this.base } = this.doc);
    const unsent = this.dirty && JSON.stringify({ text: this.text, base: this.base });
    stored((storage) => (unsent ? storage.setItem(this.#slot, unsent) : storage.removeItem(this.#slot)));
    this.#listeners.forEach((listener) => listener());
  }
}

function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // Forbidden or full. The kernel's copy remains.
  }
}
