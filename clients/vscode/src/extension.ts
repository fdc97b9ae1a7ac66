/** Puts the parts of the extension together. */

import { existsSync } from "node:fs";
import * as vscode from "vscode";
import type { ConfigWarningNotification } from "@protocol";
import { VERSION_SCHEME, versions } from "./changes/versions";
import { CHAT_VIEW, Chats } from "./chat/chats";
import { Selections } from "./chat/quoting";
import { registerCommands } from "./commands";
import { warn } from "./dialogs";
import { Keys } from "./server/keys";
import { Restarts } from "./server/restarting";
import { Server } from "./server/server";
import { Catalog } from "./threads/catalog";
import { ThreadTree } from "./threads/tree";
import { Comparisons } from "./tries/comparisons";

let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("threadfork");
  const keys = new Keys(context.secrets);
  const server = (running = new Server(log, keys));
  const restarts = new Restarts(server);
  const catalog = new Catalog(server);
  const tree = new ThreadTree(catalog);
  const selections = new Selections();
  const chats: Chats = new Chats(server, catalog, selections, context, (id) =>
    comparisons.shows(id),
  );
  const comparisons = new Comparisons(server, context.extensionUri, chats.openQuestion);
  const { commands, window, workspace } = vscode;
  context.subscriptions.push(
    log,
    tree,
    ...selections.watch(),
    ...registerCommands({ catalog, chats, comparisons, selections, keys, restarts, log }),
    chats.onActivate((threadId) => tree.select(threadId)),
    server.onState((state) => commands.executeCommand("setContext", "threadfork.server", state)),
    server.onNotification(
      (event) => event.method === "configWarning" && showConfigWarning(event.params),
    ),
    window.registerWebviewPanelSerializer(CHAT_VIEW, chats),
    workspace.registerFileSystemProvider(VERSION_SCHEME, versions(server.call), {
      isReadonly: true,
      isCaseSensitive: true,
    }),
    workspace.onDidChangeWorkspaceFolders(() => catalog.reload()),
    workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("threadfork") && restarts.whenIdle("The new setting"),
    ),
  );
  void server.restart();
  void catalog.reload();
}

export function deactivate(): Promise<unknown> | undefined {
  return running?.stop();
}

async function showConfigWarning({
  summary,
  details,
  path,
}: ConfigWarningNotification): Promise<void> {
  const text = [summary, details].filter(Boolean).join(" ");
  if (!path) return void warn(text);
  if (await warn(text, "Open Config")) {
    const scheme = existsSync(path) ? "file" : "untitled";
    await vscode.window.showTextDocument(vscode.Uri.file(path).with({ scheme }));
  }
}
