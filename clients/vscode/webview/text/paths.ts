/** Finds the names of files in a model's text. */

const FILE = /^(?![\\/]{2}|#)[^:]+(:\d+([:-]\d+)?)?$/;
const PATH =
  /^(?!\/\/)[\p{L}\p{N}_./@+-]*[./][\p{L}\p{N}_-]*\p{L}[\p{L}\p{N}_-]*(:\d+([:-]\d+)?|#L\d+(-L?\d+)?)?$/u;
const LONGEST_PATH = 256;

/** The local file that a link's address names, with its line if it has one. */
export function fileOf(address: string): string | undefined {
  let path = address.replace(/^file:\/\/(localhost)?(?=\/)/i, "");
  try {
    path = decodeURIComponent(path);
  } catch {
    // A `%` that encodes nothing is part of the name.
  }
  return FILE.test(path) ? path.replace(/#(?!L\d)[\w-]+$/, "") : undefined;
}

/** The path from the first of the folders that holds it. Any other path stays as it is. */
export function pathFrom(folders: string[], path: string): string {
  const folder = folders.find((each) => path.startsWith(`${each}/`));
  return folder ? path.slice(folder.length + 1) : path;
}

/** Whether quoted code is worth looking for as a file. Its name may have spaces and brackets. */
export function mayBePath(code: string): boolean {
  return code.length <= LONGEST_PATH && /[./]/.test(code) && FILE.test(code);
}

export function looksLikePath(word: string): boolean {
  return word.length <= LONGEST_PATH && PATH.test(word);
}

/** Cuts prose into words and what lies between them, with a sentence's last mark apart. */
export function piecesOf(text: string): string[] {
  return text.split(/([\s()[\]"',;!?]+|[.:](?=\s|$))/);
}
