/** Text from or for a terminal, made fit to read. */

const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])/g;
const HIDDEN = /(?![\n\t])[\p{Cc}\p{Cf}\u2028\u2029]/gu;
const SHELL = /^(?:\/usr)?\/bin\/(?:ba|z|da)?sh -l?c (?:'((?:[^']|'"'"')*)'|([^\s']+))$/;

/** A command as it was written, without the system's shell that runs it. */
export function script(command: string): string {
  const [, quoted, word] = command.match(SHELL) ?? [];
  return literal(quoted?.replaceAll(`'"'"'`, "'") ?? word ?? command);
}

/** Without colours, and with only the last state of a line that was drawn again and again. */
export function readable(output: string): string {
  return output
    .replace(ESCAPES, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n")
    .trimEnd();
}

/** Spells out what could hide or reorder a part of something that the user is to approve. */
export function literal(text: string): string {
  return text.replace(HIDDEN, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);
}
