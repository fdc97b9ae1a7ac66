/** Asks what to try, and which stored comparison to show. */

import * as vscode from "vscode";
import type { Comparison, Thread, ThreadTryParams } from "@protocol";
import { saveFirst } from "../changes/preview";
import { inform, plain, required } from "../dialogs";
import { COMPARISONS_LISTED, MOST_TRIES } from "../limits";
import type { Call } from "../server/connection";
import { pickFolder } from "../threads/folders";
import { outcomeOf, parseTries } from "./state";

const OPTIONS = [
  { label: "Give a failing try the check's output, and up to two more turns", sets: { rounds: 3 } },
  { label: "Stop the others as soon as one passes", sets: { first: true } },
  { label: "Merge the winner, and clear the others away", sets: { merge: true } },
];

/** The next questions start with these, so a refusal loses nothing that was typed. */
const answers = { prompt: "", tries: "3", check: "" };

export async function askTries(thread: Thread): Promise<ThreadTryParams | undefined> {
  const box = { title: "Try in several forks", ignoreFocusOut: true };
  async function answered(key: keyof typeof answers, options: vscode.InputBoxOptions) {
    const answer = await vscode.window.showInputBox({ ...box, ...options, value: answers[key] });
    if (answer !== undefined) answers[key] = answer.trim();
    return answer !== undefined;
  }
  const isComplete =
    (await answered("prompt", {
      prompt: "What shall each try do?",
      validateInput: required("The prompt"),
    })) &&
    (await answered("tries", {
      prompt: "How many tries? To compare models, name them instead.",
      validateInput: (text) =>
        parseTries(text) ? undefined : `Give a number from 1 to ${MOST_TRIES}, or models' names.`,
    })) &&
    (await answered("check", {
      prompt: "Which command says whether a try worked? With none, you choose the winner.",
      placeHolder: "pytest -q",
    }));
  if (!isComplete) return undefined;
  const { prompt: text, tries, check } = answers;
  const many = { ...box, canPickMany: true, placeHolder: "Choose any of these, or none" } as const;
  const chosen = check ? await vscode.window.showQuickPick(OPTIONS, many) : [];
  if (!chosen || !(await saveFirst([thread.cwd]))) return undefined;
  const params = { threadId: thread.id, input: [{ type: "text", text }], check: check || null };
  return Object.assign(params, parseTries(tries), ...chosen.map(({ sets }) => sets));
}

/** One in which the thread took part, or with no thread one of the project's. */
export async function pickComparison(
  call: Call,
  threadId: string | undefined,
): Promise<Comparison | undefined> {
  const cwd = threadId ? undefined : await pickFolder();
  if (!threadId && !cwd) return undefined;
  const { data } = await call("try/list", { threadId, cwd, limit: COMPARISONS_LISTED });
  if (!data.length) return void inform('Nothing was tried here yet. Use "Try in Several Forks".');
  if (data.length === 1) return data[0];
  const choices = data.map((comparison) => ({
    comparison,
    label: plain(comparison.prompt.replace(/\s+/g, " ")),
    description: new Date(comparison.createdAt * 1000).toLocaleString(),
    detail: plain(outcomeOf(comparison)),
  }));
  const options = { placeHolder: "Choose the tries to show" };
  return (await vscode.window.showQuickPick(choices, options))?.comparison;
}
