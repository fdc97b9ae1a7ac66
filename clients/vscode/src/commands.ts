/** The commands that package.json declares. */

import * as vscode from "vscode";
import type { Thread } from "@protocol";
import { showTurns } from "./changes/diffs";
import { pickOperation, redoLast, undoLast } from "./changes/undo";
import type { Chats } from "./chat/chats";
import { quoteSelection } from "./chat/quoting";
import { complain } from "./dialogs";
import type { Server } from "./server/server";
import type { Catalog } from "./threads/catalog";
import { erase, rename, repair } from "./threads/editing";
import { fork } from "./threads/forking";
import { type Entry, readEntry } from "./threads/listing";
import { pickFolder, pickThread } from "./threads/picking";
import { merge, openFolder, removeWorkspace, showChanges, update } from "./workspaces/actions";

/** A row of the tree or a thread's id. The palette gives none, and a stale row is undefined. */
type Target = Entry | string | undefined;
type Command = (...targets: Target[]) => unknown;

const any = () => true;
const isCurrent = (entry: Entry) => !entry.archived;
const isArchived = (entry: Entry) => entry.archived;
const hasFiles = ({ thread }: Entry) => thread.workspaceFork?.status === "active";
const hadFiles = (entry: Entry) =>
  hasFiles(entry) || entry.thread.workspaceFork?.status === "missing";

export function registerCommands(
  server: Server,
  catalog: Catalog,
  chats: Chats,
  log: vscode.OutputChannel,
): vscode.Disposable[] {
  const { call } = server;

  function onThread(fits: (entry: Entry) => boolean, act: (thread: Thread) => unknown): Command {
    return async (...targets) => {
      const [target] = targets;
      const given = typeof target === "string" ? target : target?.thread?.id;
      const active = !targets.length && catalog.families.members.get(chats.activeThreadId ?? "");
      const id =
        given ?? (active && fits(active) ? active.thread.id : await pickThread(catalog, fits));
      if (id) await act((await readEntry(call, id)).thread);
    };
  }

  async function forkAtEnd(thread: Thread, withFiles: boolean): Promise<void> {
    const forkId = await fork(call, thread.id, { withFiles });
    if (forkId) chats.open(forkId);
  }

  const commands: Record<string, Command> = {
    async newThread() {
      const cwd = await pickFolder();
      if (cwd) chats.create({ cwd });
    },
    async open(target) {
      const id = typeof target === "string" ? target : await pickThread(catalog, any);
      if (id) chats.open(id);
    },
    quoteSelection: () => quoteSelection(chats),
    refresh: () => catalog.reload(),
    showMore: () => catalog.showMore(),
    fork: onThread(any, (thread) => forkAtEnd(thread, false)),
    forkWithFiles: onThread(any, (thread) => forkAtEnd(thread, true)),
    compact: onThread(isCurrent, ({ id }) => chats.open(id).compact()),
    repair: onThread(isCurrent, (thread) => repair(call, thread)),
    rename: onThread(any, (thread) => rename(call, thread)),
    archive: onThread(isCurrent, ({ id }) => call("thread/archive", { threadId: id })),
    unarchive: onThread(isArchived, ({ id }) => call("thread/unarchive", { threadId: id })),
    delete: onThread(any, (thread) => erase(call, thread)),
    showDiff: onThread(any, (thread) => showTurns(call, thread)),
    undo: onThread(isCurrent, (thread) => undoLast(call, thread)),
    redo: onThread(isCurrent, (thread) => redoLast(call, thread)),
    operations: onThread(isCurrent, (thread) => pickOperation(call, thread)),
    showChanges: onThread(hasFiles, (thread) => showChanges(call, thread)),
    merge: onThread(hasFiles, (thread) => merge(call, thread)),
    update: onThread(hasFiles, (thread) => update(call, thread)),
    openFolder: onThread(hasFiles, openFolder),
    removeWorkspace: onThread(hadFiles, (thread) => removeWorkspace(call, thread)),
    restartServer: () => server.restart(),
    showLog: () => log.show(),
    locateServer: () =>
      vscode.commands.executeCommand("workbench.action.openSettings", "threadfork.serverPath"),
  };

  return Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(`threadfork.${name}`, async (...targets: Target[]) => {
      try {
        await command(...targets);
      } catch (error) {
        complain(error);
      }
    }),
  );
}
