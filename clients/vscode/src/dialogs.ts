/** Messages to the user. VS Code finds links and icons in them, which stored text must not make. */

import * as vscode from "vscode";
import { messageOf } from "./server/refusal";

export function plain(text: string): string {
  return text.replaceAll("](", "]\u200b(").replaceAll("$(", "$\u200b(");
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

/** Says something that stays on screen until the user has read it. */
export function tell(text: string, detail: string): Thenable<unknown> {
  return vscode.window.showInformationMessage(plain(text), { modal: true, detail: plain(detail) });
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

/** Checks an input box that must not be left empty. */
export function required(what: string): (text: string) => string | undefined {
  return (text) => (text.trim() ? undefined : `${what} cannot be empty.`);
}

export async function whileShowing<T>(title: string, work: Promise<T>): Promise<T> {
  const location = vscode.ProgressLocation.Window;
  return vscode.window.withProgress({ location, title }, () => work);
}
