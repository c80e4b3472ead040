// Puts one view of a Viewer together. A widget may have several; each has its own place on the
// slide, and they share the model's layers.

import { channelOf } from "./channel.js";
import { h } from "./dom.js";
import { navigator, objectives, scaleBar } from "./instruments.js";
import { helpCard, listenForKeys, navigationKeys } from "./keys.js";
import { Layers } from "./layers.js";
import { link } from "./link.js";
import { RecordBar } from "./record/bar.js";
import { ReplayBar } from "./replay/bar.js";
import { reportPanel } from "./reports.js";
import { Stage } from "./stage.js";
import css from "./viewer.css";

const MODES = { record: RecordBar, replay: ReplayBar };

document.head.append(h("style", {}, css));

export function mount(el, model, lastingModel) {
  const life = new AbortController();
  const ask = channelOf(lastingModel);
  const slide = model.get("_slide");
  const thumbnailUrl = URL.createObjectURL(new Blob([model.get("_thumbnail")]));

  const problem = h("div.bar.problem", { role: "alert", hidden: true, title: "Click to dismiss" });
  problem.onclick = () => (problem.hidden = true);
  const onError = (error) => Object.assign(problem, { hidden: false, textContent: error.message });

  const stage = new Stage(slide, thumbnailUrl, ask, onError, life.signal);
  const layers = new Layers(model, stage, ask, onError);
  const help = helpCard();
  stage.element.append(layers.overlay.element, navigator(stage, thumbnailUrl), scaleBar(stage));
  const note = slide.note && h("div.card.note", {}, slide.note);
  const waiting = h("div.card.waiting", {}, "Waiting for the kernel…");
  stage.element.append(h("div.notices", {}, note, help, waiting));

  const toggleHelp = () => (help.hidden = !help.hidden);
  const fullScreen = () =>
    document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen();
  const header = h(
    "div.bar.header",
    {},
    h("b.title", { title: slide.name }, slide.name),
    objectives(stage),
    h("button", { onclick: fullScreen }, "Full screen"),
    h("button", { onclick: toggleHelp, "aria-label": "Keys" }, "?"),
  );
  const body = h("div.body", {}, stage.element, reportPanel(model));
  body.style.setProperty("--height", `${slide.height_px}px`);
  const footer = h("div");
  const root = h("div.viewer");
  // All that can change height lies under the slide, which so stays put and level with a linked one.
  root.append(header, body, problem, footer, layers.bar, layers.legend);
  el.append(root);
  // After a click on a button the keys should still steer the slide.
  root.addEventListener("click", ({ detail, target }) => {
    if (detail && target.closest("button")) stage.element.focus({ preventScroll: true });
  });

  const lead = link(model, stage, life.signal);
  const fly = () => {
    if (!model.get("_target")) return;
    lead();
    stage.moveTo(model.get("_target"));
  };
  fly();
  model.on("change:_target", () => {
    stage.takeHold();
    fly();
  });

  let bar, modeLife;
  const enterMode = () => {
    modeLife?.abort();
    modeLife = new AbortController();
    const signal = AbortSignal.any([life.signal, modeLife.signal]);
    const mode = model.get("_mode");
    const context = { model: lastingModel, stage, ask, onError, lead, signal };
    bar = mode && new MODES[mode.kind](mode, context);
    footer.replaceChildren(bar?.element ?? "");
  };
  enterMode();
  model.on("change:_mode", enterMode);

  const keys = {
    ...navigationKeys(stage),
    h: () => layers.toggle(),
    f: fullScreen,
    "?": toggleHelp,
    escape: () => root.parentElement.closest("[tabindex]")?.focus(),
  };
  listenForKeys(root, () => ({ ...keys, ...bar?.keys }));

  return () => {
    life.abort();
    URL.revokeObjectURL(thumbnailUrl);
  };
}
