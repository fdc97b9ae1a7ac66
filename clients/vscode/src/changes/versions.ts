/** Read-only versions of files, for the sides of a diff or a merge. */

import { createHash, randomUUID } from "node:crypto";
import { closeSync, openSync, readFileSync, readlinkSync, readSync } from "node:fs";
import { join } from "node:path";
import * as vscode from "vscode";
import { COMPARED_BYTES, HELD_BYTES } from "../limits";
import type { Call } from "../server/connection";
import { lookAt } from "./markers";

export const VERSION_SCHEME = "threadfork-version";

/** As much of a file's start as git looks at, to tell whether it is binary. */
const SNIFFED_BYTES = 8000;

const held = new Map<string, Buffer>();
let heldBytes = 0;

/**
 * A fork's file as it was when the fork was made or last merged. It has the file's path, or VS Code
 * would show a rename. The time makes it a new document, because a merge moves the base.
 */
export function baseUri(threadId: string, root: string, path: string): vscode.Uri {
  const query = JSON.stringify({ threadId, path, at: Date.now() });
  return vscode.Uri.file(join(root, path)).with({ scheme: VERSION_SCHEME, query });
}

/** A version that is held in memory, until newer ones need the room. */
export function heldUri(file: string, content: Buffer | string): vscode.Uri {
  // The mark says UTF-8, whatever encoding the user's files have.
  const bytes =
    typeof content === "string" ? Buffer.from(content.replace(/^\ufeff?/, "\ufeff")) : content;
  const key = randomUUID();
  heldBytes += bytes.length;
  for (const [oldKey, old] of held) {
    if (heldBytes <= HELD_BYTES) break;
    held.delete(oldKey);
    heldBytes -= old.length;
  }
  held.set(key, bytes);
  return vscode.Uri.file(file).with({ scheme: VERSION_SCHEME, query: JSON.stringify({ key }) });
}

/** A file as it is now. It is the file itself, open to edits, if the diff editor can show that. */
export function fileUri(file: string): vscode.Uri {
  const found = lookAt(file);
  if (found?.isSymbolicLink()) return heldUri(file, readlinkSync(file, "buffer"));
  if (!found?.isFile()) return heldUri(file, "Not a regular file");
  if (found.size > COMPARED_BYTES) return heldUri(file, `File of ${found.size} bytes`);
  return isBinary(startOf(file))
    ? heldUri(file, comparable(readFileSync(file)))
    : vscode.Uri.file(file);
}

/** The bytes, or else a line about them: the diff editor would leave a binary file out. */
export function comparable(bytes: Buffer): Buffer {
  if (!isBinary(bytes) && bytes.length <= COMPARED_BYTES) return bytes;
  const digest = createHash("sha256").update(bytes).digest("hex").slice(0, 12);
  return Buffer.from(`Binary file of ${bytes.length} bytes, SHA-256 ${digest}…`);
}

function isBinary(bytes: Buffer): boolean {
  const isUtf16 = ["fffe", "feff"].includes(bytes.toString("hex", 0, 2));
  return !isUtf16 && bytes.subarray(0, SNIFFED_BYTES).includes(0);
}

function startOf(file: string): Buffer {
  const [descriptor, bytes] = [openSync(file, "r"), Buffer.alloc(SNIFFED_BYTES)];
  try {
    return bytes.subarray(0, readSync(descriptor, bytes));
  } finally {
    closeSync(descriptor);
  }
}

export async function showText(name: string, text: string): Promise<void> {
  await vscode.window.showTextDocument(heldUri(name, text), { preview: false });
}

/** Bytes, not text, so that VS Code decodes both sides of a diff alike. */
export function versions(call: Call): vscode.FileSystemProvider {
  const refuse = (uri: vscode.Uri): never => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  return {
    async readFile(uri) {
      const { threadId, path, key } = JSON.parse(uri.query);
      const bytes = held.get(key);
      if (bytes) return bytes;
      if (key) throw new Error("This version is no longer held. Open it again from the chat.");
      const { dataBase64 } = await call("thread/workspace/base", { threadId, path });
      return comparable(Buffer.from(dataBase64 ?? "", "base64"));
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
