// Elements are only ever built here, from text nodes, so a name or a report cannot become markup.

/** `h("button.primary", {onclick}, "Save")`. Properties with a dash are set as attributes. */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.map((name) => `pa-${name}`));
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function select(label, options, chosen, onchange) {
  const menu = h(
    "select",
    { "aria-label": label, onchange: () => onchange(menu.selectedIndex) },
    options.map((text) => h("option", {}, text)),
  );
  menu.selectedIndex = chosen;
  return menu;
}

export function labelled(label, control) {
  return h("label", {}, h("span.muted", {}, label), control);
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

export function times(magnification) {
  return `${Number(magnification.toPrecision(magnification < 10 ? 2 : 3))}×`;
}

/** A cleared 2D context of `width` by `height` CSS pixels, sharp on dense screens. */
export function sharpContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
