/** The commands that package.json declares. */

import * as vscode from "vscode";
import type { Thread } from "@protocol";
import { showTurns } from "./changes/diffs";
import { pickOperation, redoLast, undoLast } from "./changes/undo";
import type { Chats } from "./chat/chats";
import { mentionFiles, quoteSelection, type Selections, showNearest } from "./chat/quoting";
import { isDamage, triedAgain } from "./chat/state";
import { complain } from "./dialogs";
import { redact, rewrite } from "./rewriting/rewrite";
import type { Keys } from "./server/keys";
import type { Restarts } from "./server/restarting";
import { askAuthor, blameLine, type Clicked } from "./sharing/blame";
import { pull, push, takeOffRemote } from "./sharing/remotes";
import type { Catalog } from "./threads/catalog";
import { archive, erase, rename, repair } from "./threads/editing";
import { pickFolder } from "./threads/folders";
import { fork } from "./threads/forking";
import type { Entry } from "./threads/listing";
import { pickThread } from "./threads/picking";
import type { Comparisons } from "./tries/comparisons";
import { openFolder, showChanges, update } from "./workspaces/actions";
import { merge } from "./workspaces/merging";
import { goOnInProject, removeWorkspace } from "./workspaces/removal";
import { workspaceIn } from "./workspaces/workspace";

/** What the commands work with. */
export interface Parts {
  catalog: Catalog;
  chats: Chats;
  comparisons: Comparisons;
  selections: Selections;
  keys: Keys;
  restarts: Restarts;
  log: vscode.OutputChannel;
}

/** A row of the tree or a thread's id. The palette gives none, and a stale row is undefined. */
type Target = Entry | string | undefined;
type Command = (...args: never[]) => unknown;

const any = () => true;
const isCurrent = (entry: Entry) => !entry.archived;
const isArchived = (entry: Entry) => entry.archived;
const hasFiles = ({ thread }: Entry) => workspaceIn(thread)?.status === "active";
const canMerge = (entry: Entry) => hasFiles(entry) || Boolean(entry.parentId);
const lostFiles = (entry: Entry) => Boolean(workspaceIn(entry.thread)) && !hasFiles(entry);
const ownsFiles = ({ thread }: Entry) => (thread.workspaceFork?.status ?? "removed") !== "removed";

export function registerCommands(parts: Parts): vscode.Disposable[] {
  const commands = { ...windowCommands(parts), ...threadCommands(parts) };
  return Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(`threadfork.${name}`, async (...args: never[]) => {
      try {
        return await command(...args);
      } catch (error) {
        return complain(error);
      }
    }),
  );
}

function windowCommands(parts: Parts): Record<string, Command> {
  const { catalog, chats, comparisons, selections, keys, restarts, log } = parts;
  const { call } = catalog.server;
  return {
    async newThread() {
      const cwd = await pickFolder();
      if (cwd) chats.create({ cwd });
    },
    async open(target: Target) {
      const id = typeof target === "string" ? target : await pickThread(catalog, any);
      if (id) chats.open(id);
    },
    focusChat: async () => void (await showNearest(chats)),
    quoteSelection: () => quoteSelection(chats, selections),
    mentionFile: (one?: vscode.Uri, all?: unknown) =>
      mentionFiles(chats, Array.isArray(all) ? all : one ? [one] : []),
    showTries: (row?: Entry) => comparisons.pick(row?.thread?.id),
    blame: (clicked?: Clicked) => blameLine(call, clicked),
    why: (clicked?: Clicked) => askAuthor(call, chats, clicked),
    pullAny: () => pull(call),
    refresh: () => catalog.reload(),
    showMore: () => catalog.showMore(),
    setKey: async (providerId?: string, variable?: string) =>
      (await keys.ask(call, providerId, variable)) && restarts.whenIdle("The key"),
    forgetKey: async () => (await keys.forget()) && restarts.whenIdle("That"),
    restartServer: () => restarts.ask(),
    showLog: () => log.show(),
    locateServer: () =>
      vscode.commands.executeCommand("workbench.action.openSettings", "threadfork.serverPath"),
  };
}

/** Each acts on the thread that it is given, or on the active chat's, or on one that is picked. */
function threadCommands({ catalog, chats, comparisons }: Parts): Record<string, Command> {
  const { call } = catalog.server;

  function onThread(
    fits: (entry: Entry) => boolean,
    act: (connection: typeof call, thread: Thread) => unknown,
  ): Command {
    return async (...targets: Target[]) => {
      const [target] = targets;
      const given = typeof target === "string" ? target : target?.thread?.id;
      const active = !targets.length && catalog.families.members.get(chats.activeThreadId ?? "");
      const threadId =
        given ?? (active && fits(active) ? active.thread.id : await pickThread(catalog, fits));
      if (!threadId) return;
      try {
        await act(call, (await call("thread/read", { threadId })).thread);
      } catch (error) {
        if (!isDamage(error)) throw error;
        const session = chats.open(threadId); // whose notice has the button that leads on
        session.report(error);
        session.reread();
      }
    };
  }

  async function forkAtEnd(thread: Thread, withFiles: boolean): Promise<void> {
    const forkId = await fork(call, thread.id, { withFiles });
    if (forkId) chats.open(forkId);
  }

  return {
    fork: onThread(any, (_, thread) => forkAtEnd(thread, false)),
    forkWithFiles: onThread(any, (_, thread) => forkAtEnd(thread, true)),
    compact: onThread(isCurrent, (_, { id }) => chats.open(id).compact()),
    repair: onThread(isCurrent, repair),
    rename: onThread(any, rename),
    archive: onThread(isCurrent, archive),
    unarchive: onThread(isArchived, (_, { id }) => call("thread/unarchive", { threadId: id })),
    delete: onThread(any, erase),
    showDiff: onThread(any, showTurns),
    undo: onThread(isCurrent, undoLast),
    redo: onThread(isCurrent, redoLast),
    operations: onThread(isCurrent, pickOperation),
    showChanges: onThread(hasFiles, showChanges),
    merge: onThread(canMerge, merge),
    try: onThread(isCurrent, (_, thread) => comparisons.start(thread)),
    rewrite: onThread(any, (_, thread) => rewrite(catalog, thread)),
    redact: onThread(any, redact),
    push: onThread(any, push),
    pull: onThread(any, pull),
    takeOffRemote: onThread(any, takeOffRemote),
    update: onThread(hasFiles, update),
    openFolder: onThread(hasFiles, (_, thread) => openFolder(thread)),
    removeWorkspace: onThread(ownsFiles, removeWorkspace),
    goOnInProject: onThread(lostFiles, async (_, thread) => {
      await goOnInProject(call, thread);
      const session = chats.open(thread.id);
      session.set(triedAgain(session.state));
      session.reread();
      await catalog.reload();
    }),
  };
}
