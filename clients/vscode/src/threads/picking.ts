/** Asks which thread or folder a command is for. */

import * as vscode from "vscode";
import { inform, plain } from "../dialogs";
import type { Catalog } from "./catalog";
import type { Entry } from "./listing";
import { statesOf } from "./rows";
import { titleOf } from "./titles";

export async function pickThread(
  catalog: Catalog,
  fits: (entry: Entry) => boolean,
): Promise<string | undefined> {
  await catalog.loading;
  const choices = [...catalog.families.members.values()]
    .filter(fits)
    .sort((a, b) => b.thread.updatedAt - a.thread.updatedAt)
    .map((member) => {
      const origin = member.parent ? [`fork of ${titleOf(member.parent.thread)}`] : [];
      const description = plain([...origin, ...statesOf(member)].join(" · "));
      return { id: member.thread.id, label: plain(titleOf(member.thread)), description };
    });
  if (!choices.length) return void inform("This folder has no thread that the command applies to.");
  const options = { placeHolder: "Choose a thread", matchOnDescription: true };
  return (await vscode.window.showQuickPick(choices, options))?.id;
}

export async function pickFolder(): Promise<string | undefined> {
  const [first, second] = vscode.workspace.workspaceFolders ?? [];
  if (!first) throw new Error("Open a folder first: a thread works in one.");
  return (second ? await vscode.window.showWorkspaceFolderPick() : first)?.uri.fsPath;
}
