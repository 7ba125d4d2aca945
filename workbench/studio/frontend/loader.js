// All that each widget carries. The bundle comes once, with the model that a project's widgets share.
export default {
  async render({ model, el }) {
    const link = await model.widget_manager.get_model(model.get("link_id"));
    link.studio ??= load(link.get("bundle"));
    return (await link.studio).mount(link, model, el);
  },
};

async function load(source) {
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  try {
    return await import(url);
  } finally {
    URL.revokeObjectURL(url);
  }
}
