/** Leads to each file that conflicts, in VS Code's merge editor where that can show it. */

import { copyFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as vscode from "vscode";
import type { ConflictDetail, Thread, WorkspaceFork } from "@protocol";
import { choose, inform, offer, plain } from "../dialogs";
import { hasMarkers, isFile, lookAt, type Sides, sidesOf } from "./markers";
import { count } from "./preview";
import { heldUri, showText } from "./versions";

export const RESOLVE = "Resolve Conflicts";
const BESIDE = "~source";

/** Opens one of the files, and offers the rest. */
export async function resolve(paths: string[], open: (path: string) => unknown): Promise<void> {
  const choices = paths.map((path) => ({ path, label: plain(path) }));
  const options = { placeHolder: "Choose a file to resolve" };
  const chosen = paths[1] ? await vscode.window.showQuickPick(choices, options) : choices[0];
  if (chosen) await open(chosen.path);
  const rest = paths.filter((path) => path !== chosen?.path);
  if (!rest.length) return;
  offer(`Still to resolve: ${count(rest.length, "file")}.`, {
    "Open Next": () => resolve(rest, open),
  });
}

/** Opens a file that a rewind or an undo left as it was. It changes only as the user edits it. */
export async function openKept(root: string, path: string, details: ConflictDetail[]) {
  const file = join(root, path);
  const sides = sidesOf(details.find((each) => each.path === path)?.markedText ?? "", "now");
  // The merge editor would start anew with a file that has markers, and drop the user's lines.
  if (!sides || !isFile(file) || hasMarkers(file)) return showHunks(root, path, details);
  const document = await vscode.workspace.openTextDocument(file);
  await openMergeEditor(document, { ...sides, ours: document.getText() }, "Now", "Taken Back");
}

/** Opens a conflict that an update left in a fork's files. */
export async function openUpdated(
  thread: Thread,
  workspace: WorkspaceFork,
  path: string,
  details: ConflictDetail[] = [],
): Promise<void> {
  const file = join(workspace.path, path);
  if (lookAt(file + BESIDE)) return chooseSide(thread, workspace, path);
  if (!hasMarkers(file)) return showHunks(workspace.path, path, details);
  const document = await vscode.workspace.openTextDocument(file);
  const sides = sidesOf(document.getText(), "this fork");
  if (!sides) return void (await vscode.window.showTextDocument(document));
  // The merge editor puts the base's lines wherever a conflict is open. With the marked text as
  // its base, a conflict that is saved unresolved keeps its markers, and so still blocks a merge.
  const base = document.getText();
  await openMergeEditor(document, { ...sides, base }, "This Fork", "Its Source");
}

async function openMergeEditor(
  document: vscode.TextDocument,
  sides: Sides,
  ours: string,
  theirs: string,
): Promise<void> {
  const { uri } = document;
  // VS Code has no public command for this. Its own git extension uses the same one.
  await vscode.commands.executeCommand("_open.mergeEditor", {
    base: heldUri(uri.fsPath, sides.base),
    input1: { uri: heldUri(uri.fsPath, sides.ours), title: ours },
    input2: { uri: heldUri(uri.fsPath, sides.theirs), title: theirs },
    output: uri,
  });
}

/** For a file that can hold no markers, and so has the source's side beside it. */
async function chooseSide(thread: Thread, workspace: WorkspaceFork, path: string): Promise<void> {
  const [own, source] = [join(workspace.path, path), join(workspace.sourcePath, path)];
  const [keep, take, look] = ["Keep This Fork's", "Take the Source's", "Open Its Folder"];
  const choices = isFile(own) && isFile(source) ? [keep, take] : [keep];
  const detail =
    `It cannot be compared by lines, so the source's side is in ${path}${BESIDE}. ` +
    "The fork keeps only the side that you choose, and that cannot be undone.";
  const choice = await choose(`Which ${path} do you want?`, detail, ...choices, look);
  if (choice === look) await vscode.commands.executeCommand("threadfork.openFolder", thread.id);
  if (choice === take) copyFileSync(source, own);
  if (choice === take || choice === keep) rmSync(own + BESIDE, { recursive: true });
}

/** For a conflict that the merge editor cannot show: the file, beside what the server said. */
async function showHunks(root: string, path: string, details: ConflictDetail[]): Promise<void> {
  const hunks = details.find((each) => each.path === path)?.hunks;
  const uri = vscode.Uri.file(join(root, path));
  if (hunks) await showText("Conflict.txt", `${path}\n${hunks}`);
  if (isFile(uri.fsPath)) {
    await vscode.commands.executeCommand("vscode.open", uri, vscode.ViewColumn.Beside);
  } else if (!hunks) void inform(`There is no file ${path} to open.`);
}
