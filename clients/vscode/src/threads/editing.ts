/** Renaming, repairing, archiving and deleting a thread. */

import * as vscode from "vscode";
import type { Thread } from "@protocol";
import { some } from "../changes/preview";
import { confirm, inform, required, whileShowing } from "../dialogs";
import type { Call } from "../server/connection";
import { isRefusal } from "../server/refusal";
import { runningIn } from "../server/restarting";
import { unmergedIn } from "../workspaces/removal";
import { nameOf, titleOf } from "./titles";

export async function rename(call: Call, thread: Thread): Promise<void> {
  const name = await vscode.window.showInputBox({
    title: "Rename thread",
    value: nameOf(thread) ?? titleOf(thread),
    ignoreFocusOut: true,
    validateInput: required("A name"),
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

export async function archive(call: Call, thread: Thread): Promise<void> {
  const [stops] = await whatStops(call, thread);
  if (!stops || (await confirm(`Archive "${titleOf(thread)}"?`, stops, "Stop and Archive"))) {
    await call("thread/archive", { threadId: thread.id });
  }
}

export async function erase(call: Call, thread: Thread): Promise<void> {
  const threadId = thread.id;
  const detail = [
    "This cannot be undone. Its forks keep their history.",
    ...(await whatStops(call, thread)),
    ...(await whatStays(call, thread)),
  ];
  if (!(await confirm(`Delete "${titleOf(thread)}"?`, detail.join("\n\n"), "Delete"))) return;
  try {
    await call("thread/delete", { threadId });
  } catch (error) {
    if (!isRefusal(error, "thread-has-writer")) throw error;
    // A delete takes no thread from another window, even an idle one. A resume does.
    await call("thread/resume", { threadId, excludeTurns: true });
    await call("thread/delete", { threadId });
  }
}

async function whatStops(call: Call, thread: Thread): Promise<string[]> {
  const work = await runningIn(call, thread.id);
  return work.length ? [["This stops:", ...some(work)].join("\n")] : [];
}

async function whatStays(call: Call, { id: threadId, workspaceFork }: Thread): Promise<string[]> {
  if (workspaceFork?.status !== "active") return [];
  const status = await whileShowing("Comparing", call("thread/workspace/status", { threadId }));
  const unmerged = unmergedIn(status);
  const later = unmerged.length ? ` To merge them later, run "threadfork merge ${threadId}".` : "";
  return [...unmerged, `Its files stay in ${workspaceFork.path}.${later}`];
}
