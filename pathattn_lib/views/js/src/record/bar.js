// The recorder's controls, and the way of a recording from the browser's storage to the kernel.

import { uniqueId } from "../channel.js";
import { clock, h } from "../dom.js";
import { download, filesOf, upload } from "./files.js";
import { Microphone } from "./microphone.js";
import { forget, keptChunks, keptHeaders, whenUnclaimed } from "./store.js";
import { Take } from "./take.js";

export class RecordBar {
  #take = null;
  #button = h(
    "button.primary.record",
    { disabled: true, onclick: () => this.#press() },
    "● Record",
  );
  #status = h("span.status", { role: "status", "aria-label": "Recorder" });
  #files = h("span.menus");
  #live = h("div.live", { hidden: true });

  constructor(mode, { model, stage, ask, onError, signal }) {
    Object.assign(this, { mode, model, stage, ask, onError, signal });
    // A closed view goes on saving, but its kernel may be dead, so it lets a new view try too.
    this.closed = new Promise((resolve) => signal.addEventListener("abort", resolve));
    this.microphone = new Microphone(mode, onError);
    this.marks = mode.findings.map((finding, index) => this.#markButton(finding, index + 1));
    this.keys = Object.fromEntries(
      this.marks.map((button, index) => [index + 1, ({ repeat }) => repeat || button.click()]),
    );
    this.element = h(
      "div",
      {},
      h("div.bar", {}, this.#button, this.microphone.element, this.#status, this.#files),
      h("div.bar.small.marks", {}, h("span.muted", {}, "Mark what is in view"), this.marks),
      h("div.bar.small.muted", {}, mode.notice),
    );
    stage.element.append(this.#live);
    const ready = () => (this.#button.disabled = false);
    if (stage.view) ready();
    else stage.addEventListener("view", ready, { once: true });
    signal.addEventListener("abort", () => {
      this.#take?.stop();
      this.#live.remove();
    });
    this.#recover().catch(onError);
  }

  #markButton({ finding, name, colour }, digit) {
    const key = h("kbd", {}, String(digit));
    key.style.background = colour;
    const onclick = () => {
      this.#take.mark(finding);
      button.animate([{ background: colour, color: "white" }, {}], 700);
    };
    const button = h("button", { disabled: true, onclick }, key, name);
    return button;
  }

  #press() {
    if (this.#take) return this.#take.stop();
    const { slide, reader, expertise, stem, owner, destination } = this.mode;
    const started = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
    const header = { id: uniqueId(), started, slide, reader, expertise, stem, owner, destination };
    this.#button.disabled = true;
    whenUnclaimed(header.id, async () => {
      const chunks = await this.microphone.during((stream) => this.#record(header, stream));
      await Promise.race([this.#save(header, chunks, "Saved"), this.closed]);
    }).catch((error) => {
      this.#button.disabled = false;
      this.onError(error);
    });
  }

  async #record(header, stream) {
    const take = new Take(header, this.stage, stream, this.onError);
    if (this.signal.aborted) take.stop(); // the view closed while the microphone was opening
    const showTime = () => (this.#status.textContent = `Recording ${clock(take.elapsed_s)}`);
    const timer = setInterval(showTime, 250);
    showTime();
    this.#show(take);
    this.#tellKernel(true);
    await take.finished;
    clearInterval(timer);
    this.#show(null);
    return take.chunks;
  }

  #show(take) {
    this.#take = take;
    Object.assign(this.#button, { disabled: false, textContent: take ? "■ Stop" : "● Record" });
    this.#live.hidden = !take;
    this.microphone.box.disabled = Boolean(take);
    for (const button of this.marks) button.disabled = !take;
    this.#files.replaceChildren();
    if (take) this.stage.element.focus({ preventScroll: true });
  }

  #tellKernel(recording) {
    this.model.set("recording", recording);
    this.model.save_changes();
  }

  async #save(header, chunks, done) {
    const files = filesOf(header, chunks);
    const offer = (file, label) => file && h("button", { onclick: () => download(file) }, label);
    const downloads = [offer(files.log, "Download"), offer(files.voice, "Download audio")];
    const report = (text, ...more) => {
      if (this.#take) return; // the reader has begun again
      this.#status.textContent = text;
      this.#files.replaceChildren(...downloads.filter(Boolean), ...more);
    };
    report("Kept in this browser until the kernel has saved it…");
    try {
      const { name, duration_s, warning } = await upload(this.ask, header, files);
      await forget(header.id).catch(this.onError);
      report(`${done} ${clock(duration_s)} as ${name}`);
      if (warning) this.onError(new Error(warning));
    } catch (error) {
      const again = h("button", { onclick: () => this.#save(header, chunks, done) }, "Save again");
      report("Not saved yet. It is kept in this browser.", again);
      this.onError(error);
    }
    if (!this.#take) this.#tellKernel(false);
  }

  /** Save what a closed tab or a dead kernel left of this reader's work on this slide. */
  async #recover() {
    const own = (await keptHeaders()).filter(({ owner }) => owner === this.mode.owner);
    const here = own.filter(({ destination }) => destination === this.mode.destination);
    const elsewhere = new Set(own.filter((kept) => !here.includes(kept)).map(({ slide }) => slide));
    if (elsewhere.size) {
      const slides = [...elsewhere].join(", ");
      this.#status.textContent = `This browser holds an unsaved reading of ${slides}. Open that slide to save it.`;
    }
    if (!here.length && !this.#take) this.#tellKernel(false);
    const rescue = (header) =>
      whenUnclaimed(header.id, async () => {
        const chunks = this.signal.aborted ? [] : await keptChunks(header.id);
        if (!chunks.length) return;
        await Promise.race([this.#save(header, chunks, "Recovered"), this.closed]);
      });
    await Promise.all(here.map(rescue));
  }
}
