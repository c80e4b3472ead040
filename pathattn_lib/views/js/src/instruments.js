// What tells the reader where they are: objectives, magnification, scale bar and navigator.

import { h, times } from "./dom.js";

const OBJECTIVES = [2, 4, 10, 20, 40];
const SCALE_BAR_PX = 130;
const NAVIGATOR_PX = [150, 110];

export function objectives(stage) {
  const readout = h("output.magnification", { "aria-label": "Magnification" });
  const buttons = OBJECTIVES.map((magnification) =>
    h("button", { onclick: () => stage.steer({ magnification }) }, times(magnification)),
  );
  stage.addEventListener("view", () => {
    const { magnification, scale } = stage.view;
    readout.textContent = times(magnification);
    readout.title = scale > 1.05 ? "Enlarged beyond the scan's resolution" : "Magnification";
    readout.classList.toggle("pa-enlarged", scale > 1.05);
    buttons.forEach((button, index) => {
      button.ariaPressed = Math.abs(magnification / OBJECTIVES[index] - 1) < 0.02;
    });
  });
  const fit = () => {
    stage.takeHold();
    stage.fit();
  };
  return [readout, h("div.group", {}, h("button", { onclick: fit }, "Fit"), buttons)];
}

export function scaleBar(stage) {
  const rule = h("div.rule");
  const length = h("span");
  stage.addEventListener("view", () => {
    const umPerPx = 10 / stage.view.magnification;
    const decade = 10 ** Math.floor(Math.log10(SCALE_BAR_PX * umPerPx));
    const um = decade * [5, 2, 1].find((step) => step * decade <= SCALE_BAR_PX * umPerPx * 1.001);
    rule.style.width = `${um / umPerPx}px`;
    length.textContent = um >= 1000 ? `${um / 1000} mm` : `${um} µm`;
  });
  return h("div.card.scale", {}, length, rule);
}

export function navigator(stage, thumbnailUrl) {
  const [width, height] = stage.slide.size;
  const shrink = Math.min(NAVIGATOR_PX[0] / width, NAVIGATOR_PX[1] / height);
  const box = h("div.box");
  const image = h("img", { src: thumbnailUrl, alt: "Whole slide", draggable: false });
  const element = h("div.navigator", { hidden: true }, image, box);
  Object.assign(element.style, { width: `${width * shrink}px`, height: `${height * shrink}px` });

  stage.addEventListener("view", () => {
    const { view } = stage;
    element.hidden = view.width > 0.99 * width && view.height > 0.99 * height;
    Object.assign(box.style, {
      left: `${view.x * shrink}px`,
      top: `${view.y * shrink}px`,
      width: `${view.width * shrink}px`,
      height: `${view.height * shrink}px`,
    });
  });
  element.onpointermove = (event) => {
    if (!element.hasPointerCapture(event.pointerId)) return;
    const { left, top } = element.getBoundingClientRect();
    stage.steer({ x: (event.clientX - left) / shrink, y: (event.clientY - top) / shrink }, true);
  };
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    element.onpointermove(event);
  };
  return element;
}
