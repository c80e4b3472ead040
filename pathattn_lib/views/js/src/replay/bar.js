// Plays a reading as its reader saw it. The browser's clock leads, and the voice is kept to it.

import { clock, h, select, times } from "../dom.js";
import { swatch } from "../layers.js";
import { onScreen } from "../stage.js";
import { drawTimeline } from "./timeline.js";

const SPEEDS = [0.5, 1, 1.5, 2, 4, 8];
const VOICE_DRIFT_S = 0.3;
const COLUMNS = ["time_s", "x", "y", "width", "height", "magnification"];

/** The view that was on screen at a time: that of the last row which is not later. */
function viewFinder(bytes) {
  const rows = new Float64Array(
    bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength),
  );
  return (time_s) => {
    let [low, high] = [0, rows.length / COLUMNS.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (rows[middle * COLUMNS.length] <= time_s) low = middle;
      else high = middle - 1;
    }
    return Object.fromEntries(COLUMNS.map((key, i) => [key, rows[low * COLUMNS.length + i]]));
  };
}

export class ReplayBar {
  #time_s = 0;
  #speed = 1;
  #playing = false;
  #nextFrame;
  #seen = null; // the reader's view, while the stage follows it
  #button = h("button.primary", { disabled: true, onclick: () => this.#play(!this.#playing) });
  #scrubber = h("input", { type: "range", step: "any", disabled: true, "aria-label": "Time" });
  #picture = h("canvas");
  #clock = h("span.clock");
  #about = h("div.bar.small", {}, "Loading the reading…");
  #zoom = h("span.muted");
  #frame = h("div.frame", { hidden: true });
  #caption = h("div.card.caption");
  #voice = h("audio");
  keys = { " ": () => this.#button.click() };

  constructor(mode, { stage, ask, onError, lead, signal }) {
    Object.assign(this, { stage, lead });
    const speeds = SPEEDS.map((speed) => `${speed}× speed`);
    const speed = select("Speed", speeds, SPEEDS.indexOf(1), (i) => (this.#speed = SPEEDS[i]));
    const timeline = h("div.timeline", {}, this.#picture, this.#scrubber);
    const controls = h("div.bar", {}, this.#button, speed, timeline, this.#clock);
    this.element = h("div", {}, controls, this.#about, this.#voice);
    this.#scrubber.oninput = () => this.#show(this.#scrubber.valueAsNumber);
    this.#play(false);

    stage.element.querySelector(".pa-overlay").after(this.#frame, this.#caption);
    stage.addEventListener("view", () => this.#placeFrame(), { signal });
    const letGo = () => {
      this.#play(false);
      this.#seen = null;
      this.#placeFrame();
    };
    stage.addEventListener("gesture", letGo, { signal });
    signal.addEventListener("abort", () => {
      this.#play(false);
      this.#frame.remove();
      this.#caption.remove();
      URL.revokeObjectURL(this.#voice.src);
    });
    ask("reading", {})
      .then((reply) => signal.aborted || this.#open(mode, reply, signal))
      .catch(onError);
  }

  #open(mode, { buffers: [viewports, voice], ...reading }, signal) {
    this.reading = { ...reading, viewAt: viewFinder(viewports) };
    if (voice) this.#voice.src = URL.createObjectURL(new Blob([voice]));
    this.#about.replaceChildren(h("b", {}, mode.title), this.#zoom, ...reading.classes.map(swatch));
    this.#scrubber.max = reading.duration_s;
    this.#button.disabled = this.#scrubber.disabled = false;
    const resized = new ResizeObserver(() => drawTimeline(this.#picture, this.reading));
    resized.observe(this.#picture);
    signal.addEventListener("abort", () => resized.disconnect());
    this.#show(0);
  }

  #play(playing) {
    this.#playing = playing;
    this.#button.textContent = playing ? "❚❚ Pause" : "▶ Play";
    cancelAnimationFrame(this.#nextFrame);
    if (!playing) return this.#voice.pause();
    if (this.#time_s >= this.reading.duration_s) this.#time_s = 0;
    let before = performance.now();
    const step = () => {
      const now = performance.now();
      const time_s = this.#time_s + ((now - before) / 1000) * this.#speed;
      before = now;
      this.#nextFrame = requestAnimationFrame(step);
      this.#show(Math.min(time_s, this.reading.duration_s));
      if (time_s >= this.reading.duration_s) this.#play(false);
    };
    step();
  }

  #show(time_s) {
    const { reading } = this;
    this.#time_s = this.#scrubber.value = time_s;
    this.#seen = reading.viewAt(time_s);
    this.lead();
    this.stage.frame(this.#seen, true);
    this.#placeFrame();
    const said = reading.captions.filter(
      ({ start_s, end_s }) => start_s <= time_s && time_s < end_s,
    );
    this.#caption.textContent = said.map(({ text }) => text).join(" ");
    this.#clock.textContent = `${clock(time_s)} / ${clock(reading.duration_s)}`;
    this.#zoom.textContent = `at ${times(this.#seen.magnification)} on their screen`;
    if (this.#voice.src) this.#keepVoiceAt(time_s - reading.audio_offset_s);
  }

  #keepVoiceAt(voice_s) {
    const voice = this.#voice;
    if (!this.#playing || voice_s < 0 || voice_s >= voice.duration) return voice.pause();
    voice.playbackRate = this.#speed;
    const adrift = Math.abs(voice.currentTime - voice_s) > VOICE_DRIFT_S * this.#speed;
    if (adrift && !voice.seeking) voice.currentTime = voice_s;
    if (voice.paused) voice.play().catch(() => {}); // a pause may overtake it
  }

  /** Dim what lay outside the reader's window, whose shape differs from ours. */
  #placeFrame() {
    const [seen, { view }] = [this.#seen, this.stage];
    this.#frame.hidden = !seen || !view;
    if (this.#frame.hidden) return;
    const [left, top] = onScreen(view, seen.x - seen.width / 2, seen.y - seen.height / 2);
    const box = { left, top, width: seen.width * view.scale, height: seen.height * view.scale };
    for (const [side, px] of Object.entries(box)) this.#frame.style[side] = `${px}px`;
  }
}
