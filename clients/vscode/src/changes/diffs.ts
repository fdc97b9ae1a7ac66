/** Shows changes in VS Code's diff editor for many files. */

import { join } from "node:path";
import * as vscode from "vscode";
import type { ChangedFile, Thread } from "@protocol";
import { inform, warn, whileShowing } from "../dialogs";
import { TAB_CHARS } from "../limits";
import type { Call } from "../server/connection";
import { isRefusal } from "../server/refusal";
import { clipped, titleOf } from "../threads/titles";
import { comparable, heldUri, showText } from "./versions";

export const NO_SNAPSHOT =
  "No snapshot of the files was kept: snapshots were off, the turns were imported, " +
  "or the folder is ~ or /.";

/** Opens the diff. `version` gives a file as it was before the change, or after it. */
export async function showDiff(
  subject: string,
  root: string,
  { files, warnings }: { files: ChangedFile[]; warnings: string[] },
  version: (path: string, when: "before" | "after") => vscode.Uri,
): Promise<void> {
  // The others are about the diff as text, which is not shown.
  const relevant = warnings.filter((each) => !/^(the diff is too|bytes that)/.test(each));
  relevant.forEach((warning) => void warn(`Warning: ${warning}`));
  if (!files.length) return void inform(`There are no changes in ${subject}.`);
  const sides = files.map(({ path, oldPath, status }) => [
    vscode.Uri.file(join(root, path)),
    status === "added" ? undefined : version(oldPath ?? path, "before"),
    status === "deleted" ? undefined : version(path, "after"),
  ]);
  const title = `Changes in ${clipped(subject, TAB_CHARS)}`;
  await vscode.commands.executeCommand("vscode.changes", title, sides);
}

/** Shows what the agent changed in one turn, or in all of the thread's own. */
export async function showTurns(call: Call, thread: Thread, turnId?: string): Promise<void> {
  const subject = `${turnId ? "a turn" : "the turns"} of "${titleOf(thread)}"`;
  const compare = (contents: boolean) =>
    whileShowing("Comparing", call("thread/diff", { threadId: thread.id, turnId, contents }));
  try {
    const diff = await compare(true);
    const root = diff.root ?? thread.cwd;
    const contents = new Map(diff.contents?.map((each) => [each.path, each]));
    await showDiff(subject, root, diff, (path, when) => {
      const bytes = Buffer.from(contents.get(path)?.[`${when}Base64`] ?? "", "base64");
      return heldUri(join(root, path), comparable(bytes));
    });
  } catch (error) {
    if (isRefusal(error, "no-snapshot")) throw new Error(NO_SNAPSHOT);
    if (!isRefusal(error, "too-large")) throw error;
    const { diff, warnings } = await compare(false);
    await showText("Changes.diff", [...warnings, diff].join("\n"));
  }
}
