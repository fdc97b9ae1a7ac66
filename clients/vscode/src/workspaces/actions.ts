/** What can be done with a fork's own files. */

import { join } from "node:path";
import * as vscode from "vscode";
import type { Thread, WorkspaceFork } from "@protocol";
import { confirm, inform, warn, whileShowing } from "../dialogs";
import { FILES_IN_DIALOG } from "../limits";
import { type Call, isRefusal } from "../server/connection";
import { within } from "../threads/listing";
import { titleOf } from "../threads/titles";
import { baseUri } from "./base";

export async function showChanges(call: Call, thread: Thread): Promise<void> {
  const root = workspaceOf(thread).path;
  const comparing = call("thread/workspace/diff", { threadId: thread.id });
  const { files, warnings } = await whileShowing("Comparing", comparing);
  warnings.forEach((warning) => void warn(warning));
  if (!files.length) return void inform(`"${titleOf(thread)}" has no changes to show.`);
  const sides = files.map(({ path, oldPath, status }) => {
    const now = vscode.Uri.file(join(root, path));
    const before = status === "added" ? undefined : baseUri(thread.id, root, oldPath ?? path);
    return [now, before, status === "deleted" ? undefined : now];
  });
  await vscode.commands.executeCommand("vscode.changes", `Changes in ${titleOf(thread)}`, sides);
}

export async function merge(call: Call, thread: Thread): Promise<void> {
  const { path, sourcePath } = workspaceOf(thread);
  refuseUnsaved(path, sourcePath);
  const attempt = (dryRun: boolean) =>
    whileShowing("Merging", call("thread/workspace/merge", { threadId: thread.id, dryRun }));
  let result = await attempt(true);
  if (result.status === "merged") {
    if (!result.files.length) return void inform(`"${titleOf(thread)}" has nothing to merge.`);
    const files = some(result.files.map((file) => `${file.status}: ${file.path}`)).join("\n");
    const detail = `These change in ${sourcePath}, and nothing is committed.\n\n${files}`;
    if (!(await confirm(`Merge "${titleOf(thread)}" back?`, detail, "Merge"))) return;
    result = await attempt(false);
  }
  result.warnings.forEach((warning) => void warn(warning));
  if (result.status === "conflict") {
    void warn(`Nothing was merged. These conflict: ${some(result.conflicts).join(", ")}`);
  } else {
    const count = result.files.length;
    void inform(`Merged ${count} ${count === 1 ? "file" : "files"} from "${titleOf(thread)}".`);
  }
}

export async function openFolder(thread: Thread): Promise<void> {
  const folder = vscode.Uri.file(thread.cwd);
  await vscode.commands.executeCommand("vscode.openFolder", folder, { forceNewWindow: true });
}

export async function removeWorkspace(call: Call, thread: Thread): Promise<void> {
  const { path } = workspaceOf(thread);
  const detail = `This deletes ${path}. The conversation stays readable.`;
  if (!(await confirm(`Remove the files of "${titleOf(thread)}"?`, detail, "Remove"))) return;
  const attempt = (force: boolean) =>
    call("thread/workspace/remove", { threadId: thread.id, confirmPath: path, force });
  try {
    await whileShowing("Removing", attempt(false));
  } catch (error) {
    if (!isRefusal(error, "unmerged-changes")) throw error;
    const question = `"${titleOf(thread)}" has changes that were never merged.`;
    if (!(await confirm(question, `They are in ${path}.`, "Remove Anyway"))) return;
    const { recovery } = await whileShowing("Removing", attempt(true));
    if (recovery) void inform(`Removed, but ${recovery}`);
  }
}

function workspaceOf(thread: Thread): WorkspaceFork {
  if (thread.workspaceFork) return thread.workspaceFork;
  throw new Error(`"${titleOf(thread)}" has no files of its own.`);
}

/** The server merges what is on disk, so an unsaved edit would be left out or overwritten. */
function refuseUnsaved(...folders: string[]): void {
  const unsaved = vscode.workspace.textDocuments
    .filter((document) => document.isDirty && document.uri.scheme === "file")
    .flatMap(({ uri }) => folders.flatMap((folder) => within(folder, uri.fsPath) ?? []));
  if (unsaved.length) throw new Error(`Save ${some(unsaved).join(", ")} before merging.`);
}

function some(lines: string[]): string[] {
  const rest = lines.length - FILES_IN_DIALOG;
  return rest > 0 ? [...lines.slice(0, FILES_IN_DIALOG), `and ${rest} more`] : lines;
}
