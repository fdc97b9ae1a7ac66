/** Says which turn wrote a line, and asks the agent that wrote it. */

import { basename } from "node:path";
import * as vscode from "vscode";
import type { BlameRange } from "@protocol";
import { showTurns } from "../changes/diffs";
import { saveFirst } from "../changes/preview";
import type { Chats } from "../chat/chats";
import { offer, plain, whileShowing } from "../dialogs";
import type { Call } from "../server/connection";
import { titleOf } from "../threads/titles";

/** What the menu of a line's number gives. Without it, the line is the cursor's. */
export interface Clicked {
  uri?: vscode.Uri;
  lineNumber?: number;
}

export async function blameLine(call: Call, clicked?: Clicked): Promise<void> {
  const place = await savedLine(clicked);
  if (!place) return;
  const { path, line, uri } = place;
  const [author] = (await whileShowing("Blaming", call("thread/blame", { path, line }))).data;
  const wholeFile = { "Whole File": () => blameFile(call, uri) };
  if (!author) return offer(`No stored turn wrote line ${line} of ${basename(path)}.`, wholeFile);
  const { thread } = await call("thread/read", { threadId: author.threadId });
  const { executeCommand } = vscode.commands;
  offer(`Line ${line} is from "${titleOf(thread)}" (${factsOf(author)}): ${author.prompt}`, {
    "Ask the Author": () => executeCommand("threadfork.why", { uri, lineNumber: line }),
    "Open Thread": () => executeCommand("threadfork.open", thread.id),
    Diff: () => showTurns(call, thread, author.turnId),
    ...wholeFile,
  });
}

/** Lists the lines that turns wrote, and goes to the one that the user picks. */
async function blameFile(call: Call, uri: vscode.Uri): Promise<void> {
  const path = uri.fsPath;
  if (!(await saveFirst([path]))) return;
  const { data } = await whileShowing("Blaming", call("thread/blame", { path }));
  if (!data.length) return offer(`No stored turn wrote a line of ${basename(path)}.`, {});
  const choices = data.map((range) => ({
    lineNumber: range.startLine,
    label: [...new Set([range.startLine, range.endLine])].join("–"),
    description: factsOf(range),
    detail: plain(range.prompt),
  }));
  const options = { placeHolder: "The lines that turns wrote", matchOnDetail: true };
  const { lineNumber } = (await vscode.window.showQuickPick(choices, options)) ?? {};
  if (!lineNumber) return;
  const selection = new vscode.Range(lineNumber - 1, 0, lineNumber - 1, 0);
  await vscode.window.showTextDocument(uri, { selection });
  await blameLine(call, { uri, lineNumber });
}

/** Forks the turn that wrote the line, and puts the question to it in a chat. */
export async function askAuthor(call: Call, chats: Chats, clicked?: Clicked): Promise<void> {
  const place = await savedLine(clicked);
  if (!place) return;
  const { path, line } = place;
  // First, so that no question is typed in vain.
  if (!(await whileShowing("Blaming", call("thread/blame", { path, line }))).data.length) {
    const advice = "If it came from someone else, pull their thread.";
    return offer(`No stored turn wrote line ${line} of ${basename(path)}. ${advice}`, {
      "Pull a Thread": () => vscode.commands.executeCommand("threadfork.pullAny"),
    });
  }
  const question = await vscode.window.showInputBox({
    title: `Ask the author of line ${line}`,
    placeHolder: "Why is this line here?",
    ignoreFocusOut: true,
  });
  if (question === undefined) return;
  const asking = call("thread/why", { path, line, question: question.trim() || null });
  const { thread, prompt } = await whileShowing("Forking", asking);
  await chats.open(thread.id).send([{ type: "text", text: prompt }]);
}

/** The line, once its file is saved: the server counts the lines on disk. */
async function savedLine(clicked: Clicked | undefined) {
  const editor = vscode.window.activeTextEditor;
  const { uri = editor?.document.uri, lineNumber } = clicked ?? {};
  const line = lineNumber ?? (editor && editor.selection.active.line + 1);
  if (uri?.scheme !== "file" || !line) throw new Error("Choose a line of a saved file first.");
  const document = await vscode.workspace.openTextDocument(uri);
  const text = () => document.getText(new vscode.Range(line - 1, 0, line, 0)).trim();
  const chosen = text();
  if (!(await saveFirst([uri.fsPath]))) return undefined;
  if (text() !== chosen) throw new Error("Saving has changed that line. Choose it again.");
  return { uri, path: uri.fsPath, line };
}

function factsOf({ model, createdAt }: BlameRange): string {
  return plain(`${model}, ${new Date(createdAt * 1000).toLocaleString()}`);
}
