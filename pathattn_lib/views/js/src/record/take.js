// One recording in progress: the viewport on a 50 ms grid of the browser's clock, marks and voice.
//
// Timers fire late on a busy machine, so a timer does not take a sample. Each point of the grid
// gets the view that was on screen at that instant: the grid is filled up to now whenever the
// view is about to change, and on every tick.

import { keep } from "./store.js";

const SAMPLE_MS = 50;
const CHUNK_MS = 500;
const VOICE_BITS_PER_S = 48_000;
const LONGEST_S = 4 * 3600; // a recording that someone forgot to stop ends here

const round = (value, digits) => Number(value.toFixed(digits));

export class Take {
  /** Each is {rows: [[time_s, x, y, width, height, magnification]], marks, voice: [ArrayBuffer]}. */
  chunks = [];
  #chunk = { rows: [], marks: [], voice: [] };
  #samples = 0;
  #shown;
  #voiceRead = Promise.resolve();
  #startedAt = performance.now();
  #life = new AbortController();

  /** Starts at once. `finished` resolves when the last chunk has been written. */
  constructor(header, stage, microphone, onError) {
    Object.assign(this, { header, onError });
    const { signal } = this.#life;
    const stopped = new Promise((resolve) => signal.addEventListener("abort", resolve));
    const silent = microphone ? this.#listen(microphone, stopped) : stopped;
    const show = () => {
      if (this.#shown) this.#fillGrid();
      this.#shown = stage.view;
    };
    show();
    stage.addEventListener("view", show, { signal });
    const tick = () => {
      this.#fillGrid();
      this.#closeChunk();
      if (this.elapsed_s >= LONGEST_S) this.stop();
    };
    const timer = setInterval(tick, CHUNK_MS);
    signal.addEventListener("abort", () => {
      clearInterval(timer);
      this.#fillGrid();
    });
    this.finished = Promise.all([stopped, silent]).then(() => this.#closeChunk());
  }

  get elapsed_s() {
    return Math.min((performance.now() - this.#startedAt) / 1000, LONGEST_S);
  }

  mark(finding) {
    this.#chunk.marks.push({ time_s: round(this.elapsed_s, 3), finding });
  }

  stop() {
    this.#life.abort();
  }

  #fillGrid() {
    const { x, y, width, height, magnification } = this.#shown;
    const view = [...[x, y, width, height].map((px) => round(px, 2)), round(magnification, 4)];
    const due = Math.floor((this.elapsed_s * 1000) / SAMPLE_MS);
    for (; this.#samples <= due; this.#samples++) {
      this.#chunk.rows.push([(this.#samples * SAMPLE_MS) / 1000, ...view]);
    }
  }

  #closeChunk() {
    const chunk = this.#chunk;
    this.#chunk = { rows: [], marks: [], voice: [] };
    return keep(this.header, this.chunks.push(chunk) - 1, chunk).catch((error) => {
      const advice = "Keep this tab open until the recording is saved.";
      this.onError(new Error(`The browser's storage failed (${error.message}). ${advice}`));
    });
  }

  /** Resolves once the last of the voice is in a chunk. */
  #listen(microphone, stopped) {
    const recorder = new MediaRecorder(microphone, { audioBitsPerSecond: VOICE_BITS_PER_S });
    recorder.ondataavailable = ({ data }) => {
      this.header.voiceType ||= data.type;
      this.#voiceRead = this.#voiceRead.then(async () => {
        const bytes = await data.arrayBuffer();
        this.#chunk.voice.push(bytes);
      });
    };
    recorder.start(CHUNK_MS);
    this.#startedAt = performance.now();
    stopped.then(() => recorder.stop());
    return new Promise((resolve) => (recorder.onstop = resolve)).then(() => {
      if (!this.#life.signal.aborted) {
        this.onError(new Error("The microphone has stopped. The viewport is still recorded."));
      }
      return this.#voiceRead;
    });
  }
}
