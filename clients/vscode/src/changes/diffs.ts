/** Shows changes in VS Code's diff editor for many files. */

import { join } from "node:path";
import * as vscode from "vscode";
import type { ChangedFile, Thread } from "@protocol";
import { inform, warn, whileShowing } from "../dialogs";
import { type Call, isRefusal } from "../server/connection";
import { titleOf } from "../threads/titles";
import { heldUri, showText } from "./versions";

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
  warnings.forEach((warning) => void warn(`Warning: ${warning}`));
  if (!files.length) return void inform(`There are no changes in ${subject}.`);
  const sides = files.map(({ path, oldPath, status }) => [
    vscode.Uri.file(join(root, path)),
    status === "added" ? undefined : version(oldPath ?? path, "before"),
    status === "deleted" ? undefined : version(path, "after"),
  ]);
  await vscode.commands.executeCommand("vscode.changes", `Changes in ${subject}`, sides);
}

/** Shows what the agent changed in one turn, or in all of the thread's own. */
export async function showTurns(call: Call, thread: Thread, turnId?: string): Promise<void> {
  const subject = `${turnId ? "a turn" : "the turns"} of "${titleOf(thread)}"`;
  const root = thread.workspaceFork?.path ?? thread.cwd;
  const compare = (contents: boolean) =>
    whileShowing("Comparing", call("thread/diff", { threadId: thread.id, turnId, contents }));
  try {
    const diff = await compare(true);
    const contents = new Map(diff.contents?.map((each) => [each.path, each]));
    // Those warnings are about the diff as text, which is not shown.
    const warnings = diff.warnings.filter((each) => !/^(the diff is too|bytes that)/.test(each));
    await showDiff(subject, root, { ...diff, warnings }, (path, when) => {
      const bytes = Buffer.from(contents.get(path)?.[`${when}Base64`] ?? "", "base64");
      // The diff editor would leave a binary file out.
      const shown = bytes.includes(0) ? `Binary file of ${bytes.length} bytes, ${when}` : bytes;
      return heldUri(join(root, path), shown);
    });
  } catch (error) {
    if (isRefusal(error, "no-snapshot")) throw new Error(NO_SNAPSHOT);
    if (!isRefusal(error, "too-large")) throw error;
    const { diff, warnings } = await compare(false);
    await showText("Changes.diff", [...warnings, diff].join("\n"));
  }
}
