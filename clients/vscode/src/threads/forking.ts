/** Makes a fork, after asking for its name. */

import * as vscode from "vscode";
import type { ThreadForkParams } from "@protocol";
import type { ForkChoice } from "../chat/bridge";
import { confirm, whileShowing } from "../dialogs";
import { type Call, isRefusal } from "../server/connection";

/** The fork's id, unless the user thought better of it. */
export async function fork(
  call: Call,
  threadId: string,
  { lastTurnId, checkpointId, withFiles }: ForkChoice,
): Promise<string | undefined> {
  const family = await call("thread/tree", { threadId });
  const name = await vscode.window.showInputBox({
    title: withFiles ? "Fork with its own files" : "Fork",
    prompt: "Name the fork.",
    value: `take ${family.data.length + 1}`,
    ignoreFocusOut: true,
  });
  if (name === undefined) return undefined;

  async function make(workspace: ThreadForkParams["workspace"]): Promise<string> {
    const params = { threadId, name, lastTurnId, checkpointId, workspace, excludeTurns: true };
    const { thread } = await whileShowing("Forking", call("thread/fork", params));
    if (thread.unconfined) await confineUnlessChosen(call, thread.id);
    return thread.id;
  }

  try {
    return await make(withFiles ? {} : null);
  } catch (error) {
    if (!isRefusal(error, "no-snapshot")) throw error;
    const question = "The files of that turn were not kept. Fork with the files as they are now?";
    return (await confirm(question, error.message, "Fork"))
      ? make({ files: "current" })
      : undefined;
  }
}

/**
 * Confines a fork that inherited full access, unless the user or their config wants that.
 * Only the fork itself can tell: it has the sandbox that its parent had at the cut.
 */
async function confineUnlessChosen(call: Call, threadId: string): Promise<void> {
  const { config } = await call("config/read", {});
  if (config.sandbox_mode === "danger-full-access") return;
  const confine = { title: "Confine", isCloseAffordance: true };
  const keep = { title: "Keep Full Access" };
  const detail = "Its parent ran without a sandbox. Confined, it edits only its own folder freely.";
  const options = { modal: true, detail };
  const question = "Confine this fork?";
  if ((await vscode.window.showWarningMessage(question, options, confine, keep)) === keep) return;
  await call("thread/resume", { threadId, sandbox: "workspace-write", excludeTurns: true });
}
