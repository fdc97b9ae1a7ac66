/** Makes a fork, after asking for its name. */

import * as vscode from "vscode";
import type { ThreadForkParams } from "@protocol";
import type { ForkChoice } from "../chat/bridge";
import { choose, confirm, plain, required, whileShowing } from "../dialogs";
import type { Call } from "../server/connection";
import { isRefusal } from "../server/refusal";
import { askModel } from "./picking";

const LARGER = "Choose a Larger Model";
const SUMMED_UP = "Branch with a Summary";

/** The fork's id, unless the user thought better of it. `model` is one that they have picked. */
export async function fork(
  call: Call,
  threadId: string,
  { withFiles, model, ...cut }: ForkChoice & { model?: string },
): Promise<string | undefined> {
  if (cut.checkpointId) {
    model = await modelForWholeContext(call, threadId, cut.checkpointId, model);
    if (!model) return undefined;
  }
  const family = await call("thread/tree", { threadId });
  const name = await vscode.window.showInputBox({
    title: withFiles ? "Fork with its own files" : "Fork",
    prompt: "Name the fork.",
    value: `take ${family.data.length + 1}`,
    ignoreFocusOut: true,
    validateInput: required("A name"),
  });
  if (name === undefined) return undefined;

  async function make(workspace: ThreadForkParams["workspace"]): Promise<string> {
    const params = { threadId, name, ...cut, model, workspace, excludeTurns: true };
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

/** The model for a branch from a checkpoint. The user is asked if its context would not fit. */
async function modelForWholeContext(
  call: Call,
  threadId: string,
  checkpointId: string,
  model: string | undefined,
): Promise<string | undefined> {
  const params = { threadId, checkpointId, model };
  const { checkpoint, fit } = await call("thread/checkpoint/read", params);
  if (fit.fits) return fit.model;
  const detail =
    `The context was ${checkpoint.tokensBefore.toLocaleString()} tokens, and this model takes ` +
    `${fit.contextWindow?.toLocaleString()}. It would get a new summary in place of the turns.`;
  const choice = await choose(
    `The whole context does not fit ${fit.model}.`,
    detail,
    LARGER,
    SUMMED_UP,
  );
  if (choice !== LARGER) return choice && fit.model;
  const known = fit.largerModels.map(({ model, contextWindow }) => ({
    model,
    label: plain(model),
    description: `${contextWindow.toLocaleString()} tokens`,
  }));
  const other = { model: undefined, label: "Other…" };
  const options = { placeHolder: "Choose a model for the branch", ignoreFocusOut: true };
  const picked = known.length
    ? await vscode.window.showQuickPick([...known, other], options)
    : other;
  const larger = picked && (picked.model ?? (await askModel()));
  return larger && modelForWholeContext(call, threadId, checkpointId, larger);
}

/**
 * Confines a fork that inherited full access, unless the user or their config wants that.
 * Only the fork itself can tell: it has the sandbox that its parent had at the cut.
 */
export async function confineUnlessChosen(call: Call, threadId: string): Promise<void> {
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
