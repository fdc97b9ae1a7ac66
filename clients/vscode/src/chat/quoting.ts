/** Puts an editor's selection, or a file's name, into a message. */

import { realpathSync } from "node:fs";
import * as vscode from "vscode";
import { within } from "../threads/listing";
import { pickFolder } from "../threads/folders";
import { sourceFolderOf } from "../workspaces/workspace";
import type { Chat } from "./chat";
import type { Chats } from "./chats";
import { mention } from "./message";

interface Selected {
  document: vscode.TextDocument;
  selection: vscode.Selection;
}

/** Remembers the last selection, since no editor is active while a chat has the focus. */
export class Selections {
  private readonly changes = new vscode.EventEmitter<string | null>();
  last: Selected | undefined;
  readonly onChange = this.changes.event;

  watch(): vscode.Disposable[] {
    const { window, workspace } = vscode;
    this.note(window.activeTextEditor);
    return [
      window.onDidChangeActiveTextEditor((editor) => this.note(editor)),
      window.onDidChangeTextEditorSelection(({ textEditor }) => this.note(textEditor)),
      workspace.onDidCloseTextDocument((closed) => closed === this.last?.document && this.set()),
    ];
  }

  get place(): string | null {
    if (!this.last) return null;
    const path = vscode.workspace.asRelativePath(this.last.document.uri, false);
    return `${path}:${linesOf(this.last.selection)}`;
  }

  set(selected?: Selected): void {
    const before = this.place;
    this.last = selected;
    if (this.place !== before) this.changes.fire(this.place);
  }

  private note(editor: vscode.TextEditor | undefined): void {
    if (!editor || editor !== vscode.window.activeTextEditor) return;
    const { document, selection } = editor;
    this.set(selection.isEmpty ? undefined : { document, selection });
  }
}

export async function quoteSelection(chats: Chats, selections: Selections): Promise<void> {
  const active = vscode.window.activeTextEditor;
  const { document, selection } = (active ?? selections.last) || {};
  if (!document || !selection || selection.isEmpty) {
    throw new Error("Select some text in an editor first.");
  }
  const code = document.getText(selection).trimEnd();
  let fence = "```";
  while (code.includes(fence)) fence += fence;
  const chat = await showNearest(chats);
  if (!chat) return;
  const place = `${pathIn(chat, document.uri)}:${linesOf(selection)}`;
  chat.add({
    text: `${place}\n${fence}${document.languageId}\n${code}\n${fence}\n`,
    attachments: [],
  });
  selections.set();
}

/** With no files given, names that of the active editor. */
export async function mentionFiles(chats: Chats, given: vscode.Uri[]): Promise<void> {
  const files = given.length ? given : [vscode.window.activeTextEditor?.document.uri ?? []].flat();
  if (!files.length) throw new Error("Open a file first, or type @ in a message.");
  const chat = await showNearest(chats);
  for (const file of files) chat?.add(mention(pathIn(chat, file)));
}

/** Goes to the message box of the nearest chat, or of a new one. */
export async function showNearest(chats: Chats): Promise<Chat | undefined> {
  const cwd = chats.nearest ? undefined : await pickFolder();
  const chat = cwd ? chats.create({ cwd }, vscode.ViewColumn.Beside) : chats.nearest;
  chat?.show();
  return chat;
}

/** The file's path as the chat's agent would write it. In a fork, that means the fork's copy. */
function pathIn({ session }: Chat, uri: vscode.Uri): string {
  if (uri.scheme !== "file") return vscode.workspace.asRelativePath(uri, false);
  const { cwd = "/", state } = session;
  const own = within(cwd, uri.fsPath) ?? within(cwd, realpathSync(uri.fsPath));
  const source = state.thread && sourceFolderOf(state.thread);
  return (own ?? (source && within(source, uri.fsPath))) || uri.fsPath;
}

function linesOf({ start, end }: vscode.Selection): string {
  const last = end.character ? end.line + 1 : end.line;
  return last > start.line + 1 ? `${start.line + 1}-${last}` : `${start.line + 1}`;
}
