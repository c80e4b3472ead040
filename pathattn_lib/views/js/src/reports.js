// Generated reports beside the slide. A click on a sentence shows that sentence's attention.

import { h } from "./dom.js";
import { chosenIn, showLayer } from "./layers.js";

const MARGIN_PX = 8;

export function reportPanel(model) {
  const panel = h("aside.reports");
  let buttons = [];

  const highlight = () => {
    for (const { button, layer, index } of buttons) {
      button.ariaPressed =
        model.get("heatmap") === layer.name && chosenIn(model, layer)[0] === index;
    }
  };

  /** Scrolls the panel alone: scrollIntoView would move the notebook too. */
  const reveal = () => {
    const pressed = panel.querySelector("[aria-pressed=true]");
    if (!pressed || panel.contains(document.activeElement)) return; // what was clicked is in view
    const [inner, outer] = [pressed, panel].map((element) => element.getBoundingClientRect());
    panel.scrollTop += inner.top - outer.top - MARGIN_PX;
  };

  /** Choice 0 is the whole report, and choice i its sentence i. */
  const choice = (selector, layer, index, text) => {
    if (layer.kind !== "heatmap") return h(selector, {}, text);
    const button = h(selector, { role: "button", tabIndex: 0 }, text);
    button.onclick = () => showLayer(model, layer, [button.ariaPressed === "true" ? 0 : index]);
    button.onkeydown = ({ key }) => key === "Enter" && button.click();
    buttons.push({ button, layer, index });
    return button;
  };

  const section = (layer) => {
    const sentences = layer.sentences.map((text, i) => choice("span.sentence", layer, i + 1, text));
    const text = h("p", {}, ...sentences.map((sentence) => [sentence, " "]));
    return h("section", {}, choice("div.name", layer, 0, layer.name), text);
  };

  const build = () => {
    buttons = [];
    const reports = model.get("_layers").filter((layer) => layer.sentences);
    panel.hidden = !reports.length;
    panel.replaceChildren(...reports.map(section));
    if (buttons.length) panel.prepend(h("p.muted", {}, "Click a sentence to see its attention."));
    highlight();
  };

  model.on("change:_layers", build);
  model.on("change:_chosen", highlight);
  model.on("change:heatmap", () => {
    highlight();
    reveal();
  });
  build();
  return panel;
}
