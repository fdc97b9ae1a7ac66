/** Renaming, repairing and deleting a thread. */

import * as vscode from "vscode";
import type { Thread } from "@protocol";
import { confirm, inform } from "../dialogs";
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

export async function repair(call: Call, thread: Thread): Promise<void> {
  const detail =
    "The model will be told that turns are missing. If you have a copy of the missing file, put that back instead.";
  if (await confirm("Go on without the missing history?", detail, "Go On")) {
    await call("thread/repair", { threadId: thread.id });
    void inform(`"${titleOf(thread)}" takes messages again.`);
  }
}

export async function erase(call: Call, thread: Thread): Promise<void> {
  const workspace = thread.workspaceFork;
  const files = workspace?.status === "active" ? ` Its files stay in ${workspace.path}.` : "";
  const detail = `This cannot be undone. Its forks keep their history.${files}`;
  if (await confirm(`Delete "${titleOf(thread)}"?`, detail, "Delete")) {
    await call("thread/delete", { threadId: thread.id });
  }
}
