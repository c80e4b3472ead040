// Paints layers over the slide. A grid is scaled to the screen first and coloured afterwards, so
// thresholds and outlines stay crisp at any zoom, and cost the same for any size of slide.

import { classTable, heatTable } from "./colours.js";
import { h, sharpContext } from "./dom.js";
import { interpolated, nearest, screenSize } from "./sampling.js";
import { onScreen } from "./stage.js";

const MASK_FILL = 0.35; // of the opacity; the outline is solid
const PATH_COLOUR = "#12355b";

export class Overlay {
  #canvases = { heatmap: h("canvas"), mask: h("canvas"), scanpath: h("canvas") };
  element = h("div.overlay", {}, Object.values(this.#canvases));

  /** `layers` holds the loaded data, if any, of each kind. */
  paint(view, layers, { opacity, threshold }) {
    for (const [kind, canvas] of Object.entries(this.#canvases)) canvas.hidden = !layers[kind];
    const { heatmap, mask, scanpath } = this.#canvases;
    if (layers.heatmap) paintHeatmap(heatmap, view, layers.heatmap, opacity, threshold);
    // Two fills would mix into colours that no legend has, so over a map a mask is an outline.
    if (layers.mask) paintMask(mask, view, layers.mask, layers.heatmap ? 0 : opacity);
    if (layers.scanpath) paintScanpath(scanpath, view, layers.scanpath);
  }
}

function paintHeatmap(canvas, view, heatmap, opacity, threshold) {
  const colours = heatTable(opacity, threshold);
  paintPixels(canvas, view, (pixels) => {
    const values = interpolated(heatmap, view);
    for (let i = 0; i < pixels.length; i++) pixels[i] = colours[values[i]];
  });
}

function paintMask(canvas, view, mask, opacity) {
  const fill = classTable(mask.classes, opacity * MASK_FILL);
  const outline = classTable(mask.classes, 1);
  paintPixels(canvas, view, (pixels, width) => {
    const labels = nearest(mask, view);
    for (let i = width; i < pixels.length - width; i++) {
      const label = labels[i];
      const inside =
        labels[i - 1] === label &&
        labels[i + 1] === label &&
        labels[i - width] === label &&
        labels[i + width] === label;
      pixels[i] = (inside ? fill : outline)[label];
    }
  });
}

function paintPixels(canvas, view, write) {
  [canvas.width, canvas.height] = screenSize(view);
  const image = new ImageData(canvas.width, canvas.height);
  write(new Uint32Array(image.data.buffer), canvas.width);
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function paintScanpath(canvas, view, { points }) {
  const context = sharpContext(canvas, ...screenSize(view));
  const stops = points.map(({ x, y }) => onScreen(view, x, y));
  context.lineJoin = "round";
  context.beginPath();
  for (const stop of stops) context.lineTo(...stop);
  stroke(context, "#ffffffa0", 3);
  stroke(context, PATH_COLOUR, 1.2);

  Object.assign(context, { font: "600 10px sans-serif", textAlign: "center" });
  points.forEach(({ dwell_s, colour }, index) => {
    const [x, y] = stops[index];
    context.beginPath();
    context.arc(x, y, Math.min(18, 6 + 2.5 * Math.sqrt(dwell_s)), 0, 2 * Math.PI);
    context.fillStyle = colour;
    context.fill();
    stroke(context, "white", 1.5);
    context.fillStyle = "white";
    context.fillText(index + 1, x, y + 3.5);
  });
}

function stroke(context, strokeStyle, lineWidth) {
  Object.assign(context, { strokeStyle, lineWidth }).stroke();
}
