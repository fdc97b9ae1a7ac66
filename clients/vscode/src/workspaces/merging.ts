/** Merges a fork back: a summary of its turns, and its files if it has any. */

import * as vscode from "vscode";
import type { Thread } from "@protocol";
import { count, preview, saveFirst, STALE } from "../changes/preview";
import { whileShowing } from "../dialogs";
import { SUMMARY_CHARS_IN_DIALOG } from "../limits";
import type { Call } from "../server/connection";
import { isRefusal } from "../server/refusal";
import { clipped, titleOf } from "../threads/titles";
import { leadToConflicts, report, reviewed, undoing, update } from "./actions";
import { editSummary } from "./summary";
import { workspaceIn } from "./workspace";

const BRING_BACK = "Bring Back Dropped Work";
const UPDATE = "Update from Source";
const EDIT = "Edit Summary";
const FILES_ONLY = "Files Only";
const RUNNING = "Its turn is still running, so its work may be half done.";
const WENT_ON = "The fork has new turns since you saw its summary.";

/** The summaries that the user has edited, by fork, until they are merged. */
const edited = new Map<string, string>();

interface Plan {
  again?: boolean;
  /** Without one, the fork's model drafts it. */
  summary?: string;
  /** The token of the files that the user has seen. */
  seen?: string;
  note?: string;
}

/** Lists what a merge would change, asks, and merges exactly that. */
export async function merge(call: Call, thread: Thread): Promise<void> {
  const threadId = thread.id;
  const title = `"${titleOf(thread)}"`;
  const workspace = workspaceIn(thread)?.status === "active" ? workspaceIn(thread) : undefined;
  // A plain fork may share an ancestor's workspace, which is merged only if that is asked for.
  const isShared = Boolean(workspace && !thread.workspaceFork);

  async function attempt({ again, summary }: Plan, more: object) {
    const merging = call("thread/merge", {
      threadId,
      again,
      summary,
      files: isShared || null,
      ...more,
    });
    const result = await whileShowing("Merging", merging);
    const warnings = result.warnings.map((text) => text.replace("`again`", `"${BRING_BACK}"`));
    return { ...result, warnings };
  }

  async function ask(plan: Plan): Promise<void> {
    if (workspace && !(await saveFirst([workspace.path, workspace.sourcePath]))) return;
    const lastTurn = await lastTurnOf(call, threadId);
    const listed = await attempt(plan, { dryRun: true });
    const { files, dropped, token, summary } = listed;
    const wording = {
      question: `Merge ${title} back?`,
      notes: [
        plan.note ?? (!!plan.seen && !!token && plan.seen !== token && STALE),
        thread.status.type === "active" && RUNNING,
        !!summary && `Its parent gets this summary:\n${clipped(summary, SUMMARY_CHARS_IN_DIALOG)}`,
      ],
      files: `These change in ${workspace?.sourcePath}, and nothing is committed:`,
      conflicts: `These conflict. "${UPDATE}" lets you resolve them in the fork:`,
    };
    if (listed.status === "conflict") {
      const refused = { ...wording, question: `${title} cannot be merged back yet.`, notes: [] };
      if (await preview(refused, { ...listed, files: [] }, [UPDATE])) await update(call, thread);
      return;
    }
    const choices = [
      (summary || files.length) && "Merge",
      summary && EDIT,
      summary && files.length && FILES_ONLY,
      dropped.length && BRING_BACK,
    ].filter((choice): choice is string => Boolean(choice));
    if (!choices.length) return report(`${title} has nothing to merge.`, listed.warnings, []);
    const choice = await preview(wording, listed, choices);
    if (!choice) return;
    const agreed = { ...plan, summary: summary ?? "", seen: token, note: undefined };
    if (choice === BRING_BACK) return ask({ ...agreed, again: true, seen: undefined });
    if (choice === FILES_ONLY) agreed.summary = "";
    if (choice === EDIT) {
      agreed.summary = await editSummary(agreed.summary);
      if (agreed.summary) edited.set(threadId, agreed.summary);
      else edited.delete(threadId);
    }
    // A summary counts for every turn so far, so a later merge would leave the new ones out too.
    if (agreed.summary && lastTurn !== (await lastTurnOf(call, threadId))) {
      return ask({ ...agreed, summary: edited.get(threadId), note: WENT_ON });
    }
    return choice === EDIT ? ask(agreed) : carryOut(agreed, listed.warnings);
  }

  async function carryOut(plan: Plan, shown: string[]): Promise<void> {
    const done = await attempt(plan, { expected: plan.seen || null }).catch((error) => {
      if (!isRefusal(error, "workspace-changed")) throw error;
    });
    if (done?.status !== "merged") return ask(plan);
    const { files, summary, intoThreadId, operationId, warnings } = done;
    reviewed.delete(threadId);
    if (summary) edited.delete(threadId);
    const parts = [
      (files.length || !summary) && count(files.length, "file"),
      summary && "a summary",
    ];
    report(`Merged ${parts.filter(Boolean).join(" and ")} from ${title}.`, warnings, shown, {
      "Open Parent":
        !!intoThreadId && (() => vscode.commands.executeCommand("threadfork.open", intoThreadId)),
      ...undoing(call, thread, operationId),
    });
  }

  const plan = { summary: edited.get(threadId), seen: reviewed.get(threadId) };
  await ask(plan).catch((error) => leadToConflicts(thread, error));
}

/** Stands for the turns that a summary would cover. */
async function lastTurnOf(call: Call, threadId: string): Promise<string> {
  const { data } = await call("thread/turns/list", { threadId, limit: 1, itemsView: "notLoaded" });
  return `${data[0]?.id} ${data[0]?.status}`;
}
