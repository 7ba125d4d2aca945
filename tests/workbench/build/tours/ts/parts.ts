import type { ToolEntry } from "wanaku:evaluator/types";

interface Unused {
  shiftsTheLinesBelow: true;
}

export function show(tool: ToolEntry): string {
  return [tool.name, tool.description, tool.uri, tool.toolType, tool.namespace].join("|");
}

export function crash(text: string): never {
  throw new RangeError(text); // Crashes here.
}
