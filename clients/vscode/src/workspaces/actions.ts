/** What can be done with a fork's own files. */

import { join } from "node:path";
import * as vscode from "vscode";
import type { Thread, WorkspaceFork } from "@protocol";
import { openUpdated, RESOLVE, resolve } from "../changes/conflicts";
import { showDiff } from "../changes/diffs";
import { count, preview, saveFirst, some, STALE } from "../changes/preview";
import { undo } from "../changes/undo";
import { baseUri, fileUri } from "../changes/versions";
import { confirm, offer, type Offers, warn, whileShowing } from "../dialogs";
import type { Call } from "../server/connection";
import { isRefusal } from "../server/refusal";
import { titleOf } from "../threads/titles";
import { workspaceIn } from "./workspace";

/** For each fork whose changes were opened, the token that merges just those. */
export const reviewed = new Map<string, string | undefined>();

export async function showChanges(call: Call, thread: Thread): Promise<void> {
  const root = workspaceOf(thread).path;
  const threadId = thread.id;
  async function compare() {
    const dryRun = call("thread/workspace/merge", { threadId, dryRun: true });
    reviewed.set(threadId, (await dryRun.catch(() => undefined))?.token);
    return call("thread/workspace/diff", { threadId });
  }
  const diff = await whileShowing("Comparing", compare());
  await showDiff(`"${titleOf(thread)}"`, root, diff, (path, when) =>
    when === "before" ? baseUri(threadId, root, path) : fileUri(join(root, path)),
  );
}

/** Lists what the source's present files would change in the fork, asks, and brings them in. */
export async function update(call: Call, thread: Thread): Promise<void> {
  const workspace = workspaceOf(thread);
  const title = `"${titleOf(thread)}"`;
  const attempt = (params: { dryRun?: boolean; expected?: string }) =>
    whileShowing("Updating", call("thread/workspace/update", { threadId: thread.id, ...params }));

  async function ask(isStale: boolean): Promise<void> {
    if (!(await saveFirst([workspace.path, workspace.sourcePath]))) return;
    const listed = await attempt({ dryRun: true });
    if (!listed.files.length && !listed.conflicts.length) {
      return report(`${title} has all that its source has.`, listed.warnings, []);
    }
    const wording = {
      question: `Update ${title} from its source?`,
      notes: [isStale && STALE],
      files: `These change in the fork, and ${workspace.sourcePath} stays as it is:`,
      conflicts: "These conflict. The fork gets both sides, for you or its agent to resolve:",
    };
    if (!(await preview(wording, listed, ["Update"]))) return;
    const done = await attempt({ expected: listed.token }).catch((error) => {
      if (!isRefusal(error, "workspace-changed")) throw error;
    });
    if (!done) return ask(true);
    const { files, conflicts, conflictDetails, operationId, warnings } = done;
    reviewed.delete(thread.id);
    const open = (path: string) => openUpdated(thread, workspace, path, conflictDetails);
    const left = conflicts.length ? `, with ${count(conflicts.length, "file")} to resolve` : "";
    report(
      `Updated ${count(files.length, "file")} in ${title}${left}.`,
      warnings,
      listed.warnings,
      {
        [RESOLVE]: conflicts.length > 0 && (() => resolve(conflicts, open)),
        ...undoing(call, thread, operationId),
      },
    );
  }

  await ask(false).catch((error) => leadToConflicts(thread, error));
}

/** Offers the files that an earlier update left unresolved, if that is why the server refused. */
export async function leadToConflicts(thread: Thread, error: unknown): Promise<void> {
  if (!isRefusal(error, "unresolved-conflicts")) throw error;
  const workspace = workspaceOf(thread);
  const { paths } = error;
  if (!paths.length) throw error;
  const question = `"${titleOf(thread)}" still has conflicts from an update.`;
  const detail = ["Resolve these first, or ask its agent to:", ...some(paths)].join("\n");
  if (!(await confirm(question, detail, RESOLVE))) return;
  await resolve(paths, (path) => openUpdated(thread, workspace, path));
}

/** Says how a merge, an update, a push or a pull ended, with each warning that was not `shown` already. */
export function report(
  text: string,
  warnings: string[],
  shown: string[],
  offers: Offers = {},
): void {
  for (const warning of warnings) if (!shown.includes(warning)) void warn(`Warning: ${warning}`);
  offer(text, offers);
}

export function undoing(call: Call, thread: Thread, operationId: string | null): Offers {
  return { Undo: !!operationId && (() => undo(call, thread, operationId)) };
}

export async function openFolder(thread: Thread): Promise<void> {
  const folder = vscode.Uri.file(thread.cwd);
  await vscode.commands.executeCommand("vscode.openFolder", folder, { forceNewWindow: true });
}

function workspaceOf(thread: Thread): WorkspaceFork {
  const workspace = workspaceIn(thread);
  if (workspace) return workspace;
  throw new Error(`"${titleOf(thread)}" has no files of its own.`);
}
