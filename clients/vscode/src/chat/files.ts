/** Finds and opens the files that a chat names. */

import { statSync } from "node:fs";
import { resolve } from "node:path";
import * as vscode from "vscode";
import { FILES_OFFERED } from "../limits";
import type { Call } from "../server/connection";
import { within } from "../threads/listing";

const WITH_LINE = /^(.+?)(?::|#L)(\d+)(?:[:-]L?\d+)?$/;

/** With no query, the files that are open in editors, and then those at the folder's top. */
export async function findFiles(call: Call, cwd: string, query: string): Promise<string[]> {
  if (query) {
    const params = { query, roots: [cwd], cancellationToken: "mention" };
    const { files } = await call("fuzzyFileSearch", params);
    return files.slice(0, FILES_OFFERED).map(({ path }) => path);
  }
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const open = tabs.flatMap(({ input }) =>
    input instanceof vscode.TabInputText ? within(cwd, input.uri.fsPath) || [] : [],
  );
  const { entries } = await call("fs/readDirectory", { path: cwd });
  const top = entries.map(({ fileName }) => fileName).filter((name) => !name.startsWith("."));
  return [...new Set([...open, ...top])].slice(0, FILES_OFFERED);
}

export function isFile(cwd: string, target: string): boolean {
  return kindOf(parse(cwd, target).uri) === "file";
}

export async function openFile(cwd: string, target: string): Promise<void> {
  const { uri, selection } = parse(cwd, target);
  const kind = kindOf(uri);
  if (!kind) throw new Error(`There is no file ${uri.fsPath}.`);
  if (kind === "folder") return vscode.commands.executeCommand("revealInExplorer", uri);
  const options = { selection, viewColumn: vscode.ViewColumn.Beside };
  await vscode.commands.executeCommand("vscode.open", uri, options);
}

function parse(cwd: string, target: string): { uri: vscode.Uri; selection?: vscode.Range } {
  const [, path = target, number] = target.match(WITH_LINE) ?? [];
  const line = Math.max(0, Number(number) - 1);
  const selection = number ? new vscode.Range(line, 0, line, 0) : undefined;
  return { uri: vscode.Uri.file(resolve(cwd, path)), selection };
}

function kindOf(uri: vscode.Uri): "file" | "folder" | undefined {
  try {
    const found = statSync(uri.fsPath);
    return found.isFile() ? "file" : found.isDirectory() ? "folder" : undefined;
  } catch {
    return undefined;
  }
}
