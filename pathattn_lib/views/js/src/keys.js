// Keyboard control. Plain keys end at the viewer: JupyterLab would take "1" for "make this cell a
// heading" and "d d" for "delete it". Ctrl+S, Shift+Enter and their like still reach the notebook.

import { h } from "./dom.js";

const PAN_SHARE = 0.25;
const ZOOM_STEP = Math.SQRT2;

const HELP = [
  ["Arrows, drag", "pan"],
  ["+  −, wheel", "zoom"],
  ["0", "fit the slide"],
  ["H", "hide or show layers"],
  ["F", "full screen"],
  ["Space", "play or pause a replay"],
  ["1 to 5", "mark a finding while recording"],
  ["Esc", "back to the notebook"],
];

export function helpCard() {
  const rows = HELP.map(([keys, action]) => [h("b", {}, keys), h("span", {}, action)]);
  return h("div.card.help", { hidden: true }, ...rows);
}

export function navigationKeys(stage) {
  const pan = (right, down) => () => {
    const { x, y, width, height } = stage.destination;
    stage.steer({ x: x + right * PAN_SHARE * width, y: y + down * PAN_SHARE * height });
  };
  const zoom = (factor) => () => {
    stage.steer({ magnification: stage.destination.magnification * factor });
  };
  return {
    arrowleft: pan(-1, 0),
    arrowright: pan(1, 0),
    arrowup: pan(0, -1),
    arrowdown: pan(0, 1),
    "+": zoom(ZOOM_STEP),
    "=": zoom(ZOOM_STEP),
    "-": zoom(1 / ZOOM_STEP),
    0: () => {
      stage.takeHold();
      stage.fit();
    },
  };
}

/** `actions()` gives the current table of lower-case key names to functions. */
export function listenForKeys(root, actions) {
  root.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.shiftKey && event.key === "Enter") return;
    event.stopPropagation();
    // Some layouts, such as the French, need Shift for a digit: take the key by its place.
    const key = event.code.match(/^Digit([0-5])$/)?.[1] ?? event.key.toLowerCase();
    const action = actions()["+=-".includes(event.key) ? event.key : key];
    const control = event.target.closest("select, input, button");
    const ownKey = control?.matches("button")
      ? key === " "
      : key === " " || key.startsWith("arrow");
    if (!action || (control && ownKey)) return;
    event.preventDefault();
    action(event);
  });
}
