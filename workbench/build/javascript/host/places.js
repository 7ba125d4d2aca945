// From a place in the bundle to the author's file and line.
import { relative } from "node:path";
import { pinned } from "./packages.js";

const { decode } = pinned("@jridgewell/sourcemap-codec");

// Installed packages are named from node_modules down, wherever that folder is.
export function nameOf(file, root) {
  return relative(root, file)
    .replaceAll("\\", "/")
    .replace(/^.*?\/(?=node_modules\/)/, (up) => (up.startsWith("..") ? "" : up));
}

export class Places {
  constructor({ code, map }, root) {
    this.rows = decode(map.mappings);
    this.files = map.sources.map((file) => nameOf(file, root));
    // What a component may name. A trace skips packages, to show the author's own call.
    this.ownFiles = this.files.map((name, file) =>
      this.#isAuthored(file) && !isInstalled(name) ? name : "",
    );
    this.lineStarts = [0, ...Array.from(code.matchAll(/\n/g), (match) => match.index + 1)];
  }

  #locate(offset) {
    let [low, high] = [0, this.lineStarts.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.lineStarts[middle] <= offset) low = middle;
      else high = middle - 1;
    }
    return [this.rows[low] ?? [], offset - this.lineStarts[low]];
  }

  // Undefined for code that the bundler or we added.
  at(offset) {
    const [row, column] = this.#locate(offset);
    const [, file, line, sourceColumn] = row.findLast(([start]) => start <= column) ?? [];
    if (!this.#isAuthored(file)) return undefined;
    return { file: this.files[file], line: line + 1, column: sourceColumn + 1 };
  }

  #isAuthored(file) {
    return file !== undefined && !/(^|\/)wanaku:|\0/.test(this.files[file]);
  }

  // Account for text inserted into a line. Work from the end of the bundle backwards.
  shift(offset, length) {
    const [row, column] = this.#locate(offset);
    for (const segment of row) if (segment[0] >= column) segment[0] += length;
  }

  // The compact form that guest/runtime.js reads.
  table() {
    const encode = (row) =>
      row
        .filter(
          ([, file, line], index) =>
            this.ownFiles[file] && (line !== row[index - 1]?.[2] || file !== row[index - 1][1]),
        )
        .map(([column, file, line]) => `${column}:${file}:${line + 1}`);
    return this.rows.map(encode).join(";");
  }
}

export const isInstalled = (name) => /(^|\/)node_modules\//.test(name);
