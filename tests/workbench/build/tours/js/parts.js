export const show = (tool) =>
  [tool.name, tool.description, tool.uri, tool.toolType, tool.namespace].join("|");

export function crash(text) {
  throw new RangeError(text); // Crashes here.
}
