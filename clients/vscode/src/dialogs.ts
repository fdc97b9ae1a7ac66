/** Messages to the user. VS Code finds links and icons in them, which stored text must not make. */

import * as vscode from "vscode";
import { isRefusal } from "./server/connection";

const HELD = "Another window or program has this thread open. Close it there first.";
const RUNNING = "A turn is still running in this thread. Stop it, or wait for its end.";

export function plain(text: string): string {
  return text.replaceAll("](", "]\u200b(").replaceAll("$(", "$\u200b(");
}

export function messageOf(error: unknown): string {
  if (isRefusal(error, "thread-has-writer")) return HELD;
  if (isRefusal(error, "turn-active")) return RUNNING;
  return error instanceof Error ? error.message : String(error);
}

export function inform(text: string, ...choices: string[]): Thenable<string | undefined> {
  return vscode.window.showInformationMessage(plain(text), ...choices);
}

export function warn(text: string, ...choices: string[]): Thenable<string | undefined> {
  return vscode.window.showWarningMessage(plain(text), ...choices);
}

export function complain(error: unknown): void {
  void vscode.window.showErrorMessage(plain(messageOf(error)));
}

/** The buttons of a message, and what each does. One that is false is left out. */
export type Offers = Record<string, false | (() => unknown)>;

export function offer(text: string, actions: Offers): void {
  const labels = Object.keys(actions).filter((label) => actions[label]);
  Promise.resolve(inform(text, ...labels))
    .then((label) => label && actions[label] && actions[label]())
    .catch(complain);
}

export function choose(
  question: string,
  detail: string,
  ...actions: string[]
): Thenable<string | undefined> {
  const options = { modal: true, detail: plain(detail) };
  return vscode.window.showWarningMessage(plain(question), options, ...actions);
}

export async function confirm(question: string, detail: string, action: string): Promise<boolean> {
  return (await choose(question, detail, action)) === action;
}

export function whileShowing<T>(title: string, work: Promise<T>): Thenable<T> {
  const location = vscode.ProgressLocation.Window;
  return vscode.window.withProgress({ location, title }, () => work);
}
