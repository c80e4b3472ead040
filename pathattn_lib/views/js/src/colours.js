// Colour tables: 256 RGBA entries, one for each value of a grid.

const VIRIDIS = [
  [68, 1, 84],
  [71, 44, 122],
  [59, 82, 139],
  [44, 114, 142],
  [33, 145, 140],
  [40, 174, 128],
  [94, 201, 98],
  [173, 220, 48],
  [253, 231, 37],
];

/** Values below this share of the peak fade out, so that unvisited tissue keeps its stain. */
const FADE_BELOW = 0.25;

export const GRADIENT = `linear-gradient(to right, ${VIRIDIS.map((rgb) => `rgb(${rgb})`)})`;

function table(entry) {
  const bytes = new Uint8ClampedArray(256 * 4);
  for (let value = 1; value < 256; value++) bytes.set(entry(value), 4 * value);
  return new Uint32Array(bytes.buffer);
}

export function heatTable(opacity, threshold) {
  return table((value) => {
    const share = value / 255;
    if (share < threshold) return [];
    const position = share * (VIRIDIS.length - 1);
    const [low, high] = [VIRIDIS[Math.floor(position)], VIRIDIS[Math.ceil(position)]];
    const rgb = low.map((channel, index) => channel + (high[index] - channel) * (position % 1));
    return [...rgb, 255 * opacity * Math.min(1, share / FADE_BELOW)];
  });
}

/** `classes[i]` is painted where the grid holds i + 1. */
export function classTable(classes, opacity) {
  const rgb = ({ colour }) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return table((value) => (classes[value - 1] ? [...rgb(classes[value - 1]), 255 * opacity] : []));
}
