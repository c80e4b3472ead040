// The picture behind the replay's scrubber: magnification above, findings and speech below.

import { sharpContext } from "../dom.js";

const PROFILE_PX = 36;
const [LOWEST, HIGHEST] = [0.5, 40];

export function drawTimeline(canvas, reading) {
  const { width, height } = canvas.getBoundingClientRect();
  const context = sharpContext(canvas, width, height);
  const x = (time_s) => (time_s / reading.duration_s) * width;
  const y = (magnification) => {
    const share = Math.log(magnification / LOWEST) / Math.log(HIGHEST / LOWEST);
    return PROFILE_PX * (1 - Math.min(1, Math.max(0.04, share)));
  };

  context.fillStyle = "#8884";
  for (const magnification of [2, 20]) context.fillRect(0, y(magnification), width, 0.5);
  context.fillStyle = "#1b6ca866";
  for (let left = 0; left < width; left++) {
    const top = y(reading.viewAt((left / width) * reading.duration_s).magnification);
    context.rect(left, top, 1, PROFILE_PX - top);
  }
  context.fill();
  Object.assign(context, { fillStyle: "#777", font: "9px sans-serif", textBaseline: "middle" });
  for (const magnification of [2, 20]) context.fillText(`${magnification}×`, 4, y(magnification));

  const bar = ({ start_s, end_s }, top, thickness, colour) => {
    context.fillStyle = colour;
    context.fillRect(x(start_s), top, Math.max(3, x(end_s) - x(start_s)), thickness);
  };
  for (const { colours, ...span } of reading.findings) {
    const thickness = 10 / colours.length;
    colours.forEach((colour, i) => bar(span, PROFILE_PX + 3 + i * thickness, thickness, colour));
  }
  for (const caption of reading.captions) bar(caption, PROFILE_PX + 16, 3, "#999");
}
