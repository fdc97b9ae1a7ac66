/** What can be done with a fork's own files. */

import { join } from "node:path";
import * as vscode from "vscode";
import type {
  Thread,
  ThreadWorkspaceMergeParams,
  ThreadWorkspaceMergeResponse,
  WorkspaceFork,
} from "@protocol";
import { choose, confirm, inform, messageOf, warn, whileShowing } from "../dialogs";
import { FILES_IN_DIALOG } from "../limits";
import { type Call, isRefusal } from "../server/connection";
import { within } from "../threads/listing";
import { titleOf } from "../threads/titles";
import { baseUri } from "./base";

const BRING_BACK = "Bring Back Dropped Work";
const FORCE = "Remove Anyway";

/** For each fork whose changes were opened, the token that merges just those. */
const reviewed = new Map<string, string | undefined>();

export async function showChanges(call: Call, thread: Thread): Promise<void> {
  const root = workspaceOf(thread).path;
  const threadId = thread.id;
  async function compare() {
    const dryRun = call("thread/workspace/merge", { threadId, dryRun: true });
    reviewed.set(threadId, (await dryRun.catch(() => undefined))?.token);
    return call("thread/workspace/diff", { threadId });
  }
  const { files, warnings } = await whileShowing("Comparing", compare());
  warnings.forEach((warning) => void warn(warning));
  if (!files.length) return void inform(`"${titleOf(thread)}" has no changes to show.`);
  const sides = files.map(({ path, oldPath, status }) => {
    const now = vscode.Uri.file(join(root, path));
    const before = status === "added" ? undefined : baseUri(thread.id, root, oldPath ?? path);
    return [now, before, status === "deleted" ? undefined : now];
  });
  await vscode.commands.executeCommand("vscode.changes", `Changes in ${titleOf(thread)}`, sides);
}

/** Lists what a merge would change, asks, and merges exactly that. */
export async function merge(call: Call, thread: Thread): Promise<void> {
  const { path, sourcePath } = workspaceOf(thread);
  const title = `"${titleOf(thread)}"`;

  function attempt(params: Omit<ThreadWorkspaceMergeParams, "threadId">) {
    refuseUnsaved(path, sourcePath);
    const merging = call("thread/workspace/merge", { threadId: thread.id, ...params });
    return whileShowing("Merging", merging);
  }

  async function offer(again: boolean, seen: string | undefined): Promise<void> {
    const listed = await attempt({ dryRun: true, again });
    const { status, files, dropped, token, warnings } = listed;
    const choices = [...(files.length ? ["Merge"] : []), ...(dropped.length ? [BRING_BACK] : [])];
    if (status === "conflict" || !choices.length) return report(title, listed, []);
    const detail = [
      seen && seen !== token && "Nothing is merged yet: the files changed after you saw them.",
      files.length && `These change in ${sourcePath}, and nothing is committed.`,
      some(files.map((file) => `${file.status}: ${file.path}`)).join("\n"),
      ...warnings.map(asWarning),
    ];
    const question = `Merge ${title} back?`;
    const choice = await choose(question, detail.filter(Boolean).join("\n\n"), ...choices);
    if (!choice) return;
    if (choice === BRING_BACK) return offer(true, undefined);
    try {
      report(title, await attempt({ expected: token, again }), warnings);
      reviewed.delete(thread.id);
    } catch (error) {
      if (!isRefusal(error, "workspace-changed")) throw error;
      return offer(again, token);
    }
  }

  await offer(false, reviewed.get(thread.id));
}

/** Says how a merge ended, with each warning that is not among those `shown` already. */
function report(title: string, result: ThreadWorkspaceMergeResponse, shown: string[]): void {
  const count = result.files.length;
  for (const warning of result.warnings)
    if (!shown.includes(warning)) void warn(asWarning(warning));
  if (result.status === "conflict") {
    void warn(`Nothing was merged. These conflict: ${some(result.conflicts).join(", ")}`);
  } else if (count) {
    void inform(`Merged ${count} ${count === 1 ? "file" : "files"} from ${title}.`);
  } else {
    void inform(`${title} has nothing to merge.`);
  }
}

function asWarning(text: string): string {
  return `Warning: ${text.replace("`again`", `"${BRING_BACK}"`)}`;
}

export async function openFolder(thread: Thread): Promise<void> {
  const folder = vscode.Uri.file(thread.cwd);
  await vscode.commands.executeCommand("vscode.openFolder", folder, { forceNewWindow: true });
}

export async function removeWorkspace(call: Call, thread: Thread): Promise<void> {
  const { path } = workspaceOf(thread);
  const title = `"${titleOf(thread)}"`;
  const detail =
    `This deletes ${path}. Ignored files are set aside, except installed dependencies and ` +
    "caches. The conversation stays readable.";
  if (!(await confirm(`Remove the files of ${title}?`, detail, "Remove"))) return;

  async function attempt(force: boolean): Promise<void> {
    const params = { threadId: thread.id, confirmPath: path, force };
    const { recovery } = await whileShowing("Removing", call("thread/workspace/remove", params));
    if (recovery) void inform(`Removed the files of ${title}; ${recovery}`);
  }

  try {
    await attempt(false);
  } catch (error) {
    // Of the things that keep a workspace busy, the server names `force` for those that it ends.
    const isBusy = isRefusal(error, "workspace-busy") && error.message.includes("`force`");
    if (!isBusy && !isRefusal(error, "unmerged-changes")) throw error;
    const problem = isBusy ? "is in use" : "has work that its source lacks";
    const why = messageOf(error).replace("`force`", `"${FORCE}"`);
    const effect = `"${FORCE}" sets unmerged work aside, and stops background commands there.`;
    if (await confirm(`${title} ${problem}.`, `${why}\n\n${effect}`, FORCE)) await attempt(true);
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
