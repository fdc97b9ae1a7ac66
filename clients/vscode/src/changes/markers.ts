/** Finds diff3 conflict markers in a file, and takes such a file apart. */

import { lstatSync, readFileSync, type Stats } from "node:fs";

const UPDATE_MARKER = /^(<{7,} this fork|>{7,} its source)/m;

export interface Sides {
  ours: string;
  base: string;
  theirs: string;
}

/**
 * The three versions of a file, from the conflicts whose first side has that label. Undefined if
 * there is none, or if the file's own lines cannot be told from the markers.
 */
export function sidesOf(marked: string, label: string): Sides | undefined {
  const sides = { ours: "", base: "", theirs: "" };
  let part: keyof Sides | undefined;
  let size = 0;
  let nested = 0; // an undo may conflict over the markers that an update wrote
  for (const line of marked.split(/(?<=\n)/)) {
    const is = (sign: string) => line.startsWith(sign.repeat(size)) && /\s/.test(line[size] ?? " ");
    if (!part) {
      const opening = line.match(/^(<{7,}) ([^:\r\n]*)/);
      if (opening?.[2] === label) [part, size] = ["ours", opening[1]!.length];
      else for (const side of ["ours", "base", "theirs"] as const) sides[side] += line;
    } else if (nested || is("<")) {
      nested += Number(is("<")) - Number(is(">"));
      sides[part] += line;
    } else if (is("|") && part === "ours") {
      part = "base";
    } else if (is("=") && part !== "ours") {
      if (part === "theirs") return undefined;
      part = "theirs";
    } else if (is(">")) {
      if (part !== "theirs") return undefined;
      part = undefined;
    } else {
      sides[part] += line;
    }
  }
  return size && !part ? sides : undefined;
}

/** Whether the file, as it is on disk, holds markers that an update wrote. */
export function hasMarkers(file: string): boolean {
  return isFile(file) && UPDATE_MARKER.test(readFileSync(file, "latin1"));
}

export function isFile(path: string): boolean {
  return lookAt(path)?.isFile() ?? false;
}

export function lookAt(path: string): Stats | undefined {
  try {
    return lstatSync(path);
  } catch {
    return undefined;
  }
}
