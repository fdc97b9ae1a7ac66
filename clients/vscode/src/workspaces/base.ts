/** The old side of a diff: a fork's files as they were when it was made or last merged. */

import * as vscode from "vscode";
import type { Call } from "../server/connection";

export const BASE_SCHEME = "threadfork-base";

/** The time makes it a new document, because a merge moves the base. */
export function baseUri(threadId: string, path: string): vscode.Uri {
  const query = String(Date.now());
  return vscode.Uri.from({ scheme: BASE_SCHEME, authority: threadId, path: `/${path}`, query });
}

/** Bytes, not text, so that VS Code decodes both sides of a diff alike. */
export function baseFiles(call: Call): vscode.FileSystemProvider {
  const refuse = (uri: vscode.Uri): never => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  return {
    async readFile(uri) {
      const params = { threadId: uri.authority, path: uri.path.slice(1) };
      return Buffer.from((await call("thread/workspace/base", params)).dataBase64 ?? "", "base64");
    },
    stat: () => ({ type: vscode.FileType.File, ctime: 0, mtime: 0, size: 0 }),
    watch: () => new vscode.Disposable(() => {}),
    onDidChangeFile: new vscode.EventEmitter<vscode.FileChangeEvent[]>().event,
    readDirectory: refuse,
    createDirectory: refuse,
    writeFile: refuse,
    delete: refuse,
    rename: refuse,
  };
}
