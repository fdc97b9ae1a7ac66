/** The old side of a diff: a fork's files as they were when it was made or last merged. */

import { join } from "node:path";
import * as vscode from "vscode";
import type { Call } from "../server/connection";

export const BASE_SCHEME = "threadfork-base";

/**
 * It has the path of the fork's file, or VS Code would show a rename. The time makes it a new
 * document, because a merge moves the base.
 */
export function baseUri(threadId: string, root: string, path: string): vscode.Uri {
  const query = JSON.stringify({ threadId, path, at: Date.now() });
  return vscode.Uri.file(join(root, path)).with({ scheme: BASE_SCHEME, query });
}

/** Bytes, not text, so that VS Code decodes both sides of a diff alike. */
export function baseFiles(call: Call): vscode.FileSystemProvider {
  const refuse = (uri: vscode.Uri): never => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  return {
    async readFile(uri) {
      const { threadId, path } = JSON.parse(uri.query);
      const { dataBase64 } = await call("thread/workspace/base", { threadId, path });
      return Buffer.from(dataBase64 ?? "", "base64");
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
