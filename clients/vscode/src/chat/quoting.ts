/** Puts the editor's selection into a message. */

import * as vscode from "vscode";
import { pickFolder } from "../threads/picking";
import type { Chats } from "./chats";

export async function quoteSelection(chats: Chats): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  if (!editor || editor.selection.isEmpty) throw new Error("Select some text in an editor first.");
  const { document, selection } = editor;
  const text = document.getText(selection).trimEnd();
  let fence = "```";
  while (text.includes(fence)) fence += fence;
  const place = `${vscode.workspace.asRelativePath(document.uri, false)}:${selection.start.line + 1}`;
  const cwd = chats.nearest ? undefined : await pickFolder();
  const chat = cwd ? chats.create({ cwd }, vscode.ViewColumn.Beside) : chats.nearest;
  chat?.quote(`${place}\n${fence}${document.languageId}\n${text}\n${fence}\n`);
}
