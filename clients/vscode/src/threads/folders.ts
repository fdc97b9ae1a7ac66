/** The folders that the window has open. */

import * as vscode from "vscode";

export async function pickFolder(): Promise<string | undefined> {
  const [first, second] = vscode.workspace.workspaceFolders ?? [];
  if (!first) throw new Error("Open a folder first: a thread works in one.");
  return (second ? await vscode.window.showWorkspaceFolderPick() : first)?.uri.fsPath;
}

/** The window's folder that holds `path`, or else its first. */
export function projectOf(path?: string): string | undefined {
  const holder = path ? vscode.workspace.getWorkspaceFolder(vscode.Uri.file(path)) : undefined;
  return (holder ?? vscode.workspace.workspaceFolders?.[0])?.uri.fsPath;
}
