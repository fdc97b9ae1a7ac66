/** Sets, pauses and removes a chat's goal. */

import * as vscode from "vscode";
import type { Call } from "../server/connection";
import type { GoalChange } from "./bridge";
import type { Session } from "./session";

export async function changeGoal(call: Call, session: Session, change: GoalChange): Promise<void> {
  const { threadId, state } = session;
  if (change === "set") return setGoal(call, session);
  if (!threadId) return;
  if (change === "clear") return void (await call("thread/goal/clear", { threadId }));
  if (change === "pause") {
    return void (await call("thread/goal/set", { threadId, status: "paused" }));
  }
  const more = state.goal?.status === "budgetLimited" ? await askBudget() : undefined;
  if (state.goal?.status === "budgetLimited" && more === undefined) return;
  const tokenBudget = more && more + (state.goal?.tokensUsed ?? 0);
  await pursue(call, session, (threadId) =>
    call("thread/goal/set", { threadId, status: "active", tokenBudget }),
  );
}

async function setGoal(call: Call, session: Session): Promise<void> {
  const objective = await vscode.window.showInputBox({
    title: "Set a goal",
    prompt: "The agent works on it, turn after turn, until it is achieved or you stop it.",
    ignoreFocusOut: true,
  });
  const tokenBudget = objective?.trim() ? await askBudget() : undefined;
  if (tokenBudget === undefined) return;
  const isNew = !session.threadId; // so no prompt will give it a title
  await pursue(call, session, async (threadId) => {
    await call("thread/goal/set", { threadId, objective, status: "active", tokenBudget });
    if (isNew) await call("thread/name/set", { threadId, name: objective!.trim().slice(0, 80) });
  });
}

/** A goal starts no turn in plan mode, so that is left first. */
function pursue(call: Call, session: Session, set: (id: string) => Promise<unknown>) {
  session.choosePlanning(false);
  return session.begin("Goal", async (settings) => {
    await call("thread/settings/update", settings);
    await set(settings.threadId);
  });
}

/** Null for no limit, and undefined if the user cancels. */
async function askBudget(): Promise<number | null | undefined> {
  const typed = await vscode.window.showInputBox({
    title: "How many tokens may the goal use from now on?",
    prompt: "Leave it empty for no limit.",
    ignoreFocusOut: true,
    validateInput: (text) => (/^([1-9]\d{0,14})?$/.test(text) ? null : "Type a whole number."),
  });
  return typed === undefined ? undefined : Number(typed) || null;
}
