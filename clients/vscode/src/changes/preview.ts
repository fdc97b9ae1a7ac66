/** Asks before files change: what would change, and whether to save open editors first. */

import { existsSync, realpathSync } from "node:fs";
import * as vscode from "vscode";
import type { ChangedFile, ConflictDetail } from "@protocol";
import { choose, confirm, inform } from "../dialogs";
import { FILES_IN_DIALOG, HUNK_LINES_IN_DIALOG } from "../limits";
import { within } from "../threads/listing";
import { showText } from "./versions";

export const STALE = "Nothing is changed yet: this changed after you saw it.";
const SHOW_ALL = "Show All";

/** What a dry run lists. */
export interface Listed {
  files: ChangedFile[];
  conflicts: string[];
  conflictDetails: ConflictDetail[];
  warnings: string[];
}

/** What a preview says first, above the changed files, and above those that conflict. */
interface Wording {
  question: string;
  notes: (string | boolean)[];
  files: string;
  conflicts: string;
}

/** Shows a dry run, and returns the user's choice. What no dialog can hold opens as a document. */
export async function preview(
  wording: Wording,
  { files, conflicts, conflictDetails, warnings }: Listed,
  choices: string[],
): Promise<string | undefined> {
  const changes = files.map(
    ({ status, oldPath, path }) => `${status}: ${oldPath ? `${oldPath} → ` : ""}${path}`,
  );
  const hunks = conflictDetails.flatMap(({ path, hunks }) =>
    `In ${path}: ${hunks.trimEnd()}`.split(/\r?\n/),
  );
  const paragraphs = (shown: typeof some) => [
    ...wording.notes,
    ...warnings.map((warning) => `Warning: ${warning}`),
    ...listOf(wording.files, shown(changes)),
    ...listOf(wording.conflicts, shown(conflicts)),
    shown(hunks, HUNK_LINES_IN_DIALOG).join("\n"),
  ];
  return chooseAfter(wording.question, paragraphs, choices);
}

/** Asks a question below some paragraphs. Lists that pass through `shown` are cut to fit. */
export async function chooseAfter(
  question: string,
  paragraphs: (shown: typeof some) => (string | boolean)[],
  choices: string[],
): Promise<string | undefined> {
  const describe = (shown: typeof some) => paragraphs(shown).filter(Boolean).join("\n\n");
  const [short, whole] = [describe(some), describe((lines) => lines)];
  const more = short === whole ? [] : [SHOW_ALL];
  for (;;) {
    const choice = await choose(question, short, ...choices, ...more);
    if (choice !== SHOW_ALL) return choice;
    await showText("Preview.txt", `${question}\n\n${whole}\n`);
    if (!(await inform("Nothing is changed yet.", "Back to the Question"))) return undefined;
  }
}

/**
 * Offers to save the editors of these files and folders, and says whether all are saved now.
 * The server works on what is on disk, so an unsaved edit would be left out or overwritten.
 */
export async function saveFirst(paths: string[]): Promise<boolean> {
  const real = (path: string) => (existsSync(path) ? realpathSync(path) : path);
  const unsaved = vscode.workspace.textDocuments
    .filter(({ isDirty, uri }) => isDirty && uri.scheme === "file")
    .filter(({ uri }) => paths.some((path) => within(real(path), real(uri.fsPath)) !== undefined));
  if (!unsaved.length) return true;
  const names = some(unsaved.map(({ uri }) => vscode.workspace.asRelativePath(uri)));
  const detail = ["These have unsaved edits, which count only once they are saved:", ...names];
  if (!(await confirm("Save your edits first?", detail.join("\n"), "Save"))) return false;
  return (await Promise.all(unsaved.map((document) => document.save()))).every(Boolean);
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** A paragraph of lines below a heading, or none if there are no lines. */
export function listOf(heading: string, lines: string[]): string[] {
  return lines.length ? [[heading, ...lines].join("\n")] : [];
}

export function some(lines: string[], most = FILES_IN_DIALOG): string[] {
  const rest = lines.length - most;
  return rest > 1 ? [...lines.slice(0, most), `and ${rest} more`] : lines;
}
