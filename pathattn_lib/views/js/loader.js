// All the script that a Viewer carries. The bundle itself is the value of one hidden widget per
// kernel, and is imported once per page, so a notebook with many viewers stays light.

async function importBundle(model) {
  const holder = await model.widget_manager.get_model(
    model.get("_bundle").replace("IPY_MODEL_", ""),
  );
  const source = holder.get("value");
  const imported = (globalThis.pathattnBundles ??= new Map());
  if (!imported.has(source)) {
    const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    imported.set(source, import(url));
  }
  return imported.get(source);
}

export default () => {
  let lasting; // unlike a view's handle on the model, this one outlives the view
  return {
    initialize({ model }) {
      lasting = model;
    },
    async render({ model, el }) {
      const { mount } = await importBundle(model);
      return mount(el, model, lasting);
    },
  };
};
