// Which heatmap, mask and scanpath are shown: their menus, their data and their legend.
//
// The model lists the layers, and the choices that each offers (a reader, a finding, a sentence).
// A layer's data is fetched when it is first shown and kept, so restyling needs no kernel.

import { GRADIENT } from "./colours.js";
import { h, labelled, select } from "./dom.js";
import { Overlay } from "./overlay.js";

const KINDS = { heatmap: "Map", mask: "Mask", scanpath: "Scanpath" };
const KEPT_LAYERS = 40;

/** The index of the option taken in each of a layer's choices. */
export function chosenIn(model, layer) {
  return model.get("_chosen")[layer.id] ?? layer.choices.map(() => 0);
}

export function showLayer(model, layer, chosen) {
  model.set("_chosen", { ...model.get("_chosen"), [layer.id]: chosen });
  model.set(layer.kind, layer.name);
  model.save_changes();
}

export class Layers {
  bar = h("div.bar.layers");
  legend = h("div.bar.small.legend");
  overlay = new Overlay();
  #menus = h("div.menus");
  #sliders = {};
  #fetched = new Map();
  #wanted = {};
  #loaded = {};

  constructor(model, stage, ask, onError) {
    Object.assign(this, { model, stage, ask, onError });
    this.bar.append(this.#menus, this.#slider("opacity", "Opacity"));
    this.bar.append(this.#slider("threshold", "Threshold"));
    for (const trait of ["_layers", "_chosen", ...Object.keys(KINDS)]) {
      model.on(`change:${trait}`, () => this.#choose());
    }
    stage.addEventListener("view", () => this.#paint());
    this.#choose();
  }

  toggle() {
    this.overlay.element.hidden = !this.overlay.element.hidden;
    this.#restyle();
  }

  #slider(trait, label) {
    const { model } = this;
    const input = h("input", { type: "range", max: 1, step: 0.01, "aria-label": label });
    input.oninput = () => model.set(trait, input.valueAsNumber);
    input.onchange = () => model.save_changes();
    input.value = model.get(trait);
    model.on(`change:${trait}`, () => {
      input.value = model.get(trait);
      this.#restyle();
    });
    return (this.#sliders[trait] = labelled(label, input));
  }

  #choose() {
    const { model } = this;
    const focused = this.#menus.querySelector(":focus")?.ariaLabel;
    this.#menus.replaceChildren();
    for (const kind of Object.keys(KINDS)) {
      const layers = model.get("_layers").filter((layer) => layer.kind === kind);
      const shown = layers.find((layer) => layer.name === model.get(kind));
      if (layers.length) this.#menus.append(this.#menusFor(kind, layers, shown));
      this.#load(kind, shown);
    }
    [...this.#menus.querySelectorAll("select")].find((menu) => menu.ariaLabel === focused)?.focus();
    this.bar.hidden = !model.get("_layers").length;
    this.#sliders.opacity.hidden = !this.#wanted.heatmap && !this.#wanted.mask;
    this.#sliders.threshold.hidden = !this.#wanted.heatmap;
    this.#restyle();
  }

  #menusFor(kind, layers, shown) {
    const { model } = this;
    const names = layers.map((layer) => layer.name);
    const main = select(KINDS[kind], ["None", ...names], layers.indexOf(shown) + 1, (index) => {
      model.set(kind, names[index - 1] ?? "");
      model.save_changes();
    });
    // A report's sentences are chosen by clicking on them.
    const choices = shown && !shown.sentences ? shown.choices : [];
    const further = choices.map(({ label, options }, position) => {
      const chosen = chosenIn(model, shown);
      const choose = (index) => showLayer(model, shown, chosen.with(position, index));
      return select(`${KINDS[kind]} ${label}`, options, chosen[position], choose);
    });
    return h("div.menus", {}, labelled(KINDS[kind], main), further);
  }

  async #load(kind, layer) {
    const request = layer && { layer: layer.id, chosen: chosenIn(this.model, layer) };
    const key = JSON.stringify(request);
    if (key === this.#wanted[kind]) return;
    this.#wanted[kind] = key;
    this.#loaded[kind] = null; // never leave one layer on show under another's name
    if (!layer) return;
    if (!this.#fetched.has(key)) this.#fetched.set(key, this.#fetch(request));
    if (this.#fetched.size > KEPT_LAYERS) this.#fetched.delete(this.#fetched.keys().next().value);
    try {
      const data = await this.#fetched.get(key);
      if (key === this.#wanted[kind]) this.#loaded[kind] = { name: layer.name, ...data };
    } catch (error) {
      this.#fetched.delete(key);
      if (key === this.#wanted[kind]) this.#wanted[kind] = undefined;
      this.onError(error);
    }
    this.#restyle();
  }

  async #fetch(request) {
    const { buffers, ...data } = await this.ask("layer", request);
    if (buffers.length) {
      const bytes = new Blob(buffers).stream().pipeThrough(new DecompressionStream("deflate"));
      data.grid = new Uint8Array(await new Response(bytes).arrayBuffer());
    }
    return data;
  }

  #restyle() {
    const kinds = Object.keys(KINDS).filter((kind) => this.#wanted[kind]);
    this.legend.replaceChildren(...kinds.map((kind) => this.#legendOf(kind, this.#loaded[kind])));
    if (this.overlay.element.hidden) this.legend.replaceChildren("Hidden: press H to show them.");
    this.legend.hidden = !kinds.length;
    this.legend.ariaBusy = kinds.some((kind) => !this.#loaded[kind]);
    this.#paint();
  }

  #legendOf(kind, data) {
    if (!data) return h("div.muted", {}, `Loading the ${KINDS[kind].toLowerCase()}…`);
    const title = h("span.name", {}, data.name);
    if (data.empty) return h("div", {}, title, h("div.muted", {}, "Nothing for this choice"));
    if (kind !== "heatmap") return h("div", {}, title, data.classes.map(swatch));
    const cut = h("div.cut");
    cut.style.width = `${100 * this.model.get("threshold")}%`;
    const ramp = h("div.ramp", {}, cut);
    ramp.style.background = GRADIENT;
    return h("div", {}, title, "0", ramp, "peak");
  }

  #paint() {
    const { model, stage, overlay } = this;
    if (!stage.view || overlay.element.hidden) return;
    const style = { opacity: model.get("opacity"), threshold: model.get("threshold") };
    overlay.paint(stage.view, this.#loaded, style);
  }
}

export function swatch({ name, colour }) {
  const chip = h("span.chip");
  chip.style.background = colour;
  return h("div.swatch", {}, chip, name);
}
