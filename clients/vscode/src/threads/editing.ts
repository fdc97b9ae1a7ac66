/** Renaming and deleting a thread. */

import * as vscode from "vscode";
import type { Thread } from "@protocol";
import { confirm } from "../dialogs";
import type { Call } from "../server/connection";
import { titleOf } from "./titles";

export async function rename(call: Call, thread: Thread): Promise<void> {
  const name = await vscode.window.showInputBox({
    title: "Rename thread",
    value: titleOf(thread),
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : "A name cannot be empty."),
  });
  if (name) await call("thread/name/set", { threadId: thread.id, name });
}

export async function erase(call: Call, thread: Thread): Promise<void> {
  const workspace = thread.workspaceFork;
  const files = workspace?.status === "active" ? ` Its files stay in ${workspace.path}.` : "";
  const detail = `This cannot be undone. Its forks keep their history.${files}`;
  if (await confirm(`Delete "${titleOf(thread)}"?`, detail, "Delete")) {
    await call("thread/delete", { threadId: thread.id });
  }
}
