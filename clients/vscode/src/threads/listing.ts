/** Finds the threads of some folders: their own, those of their workspace forks, and ancestors. */

import { realpath } from "node:fs/promises";
import { isAbsolute, join, relative, sep } from "node:path";
import type { Thread, ThreadListParams, ThreadWorkspace } from "@protocol";
import type { Call } from "../server/connection";

export interface Entry {
  thread: Thread;
  archived: boolean;
  /** The nearest ancestor that has not been deleted. */
  parentId: string | null;
}

export interface Listing {
  entries: Entry[];
  more: boolean;
}

export async function listThreads(call: Call, folders: string[], most: number): Promise<Listing> {
  if (!folders.length) return { entries: [], more: false };
  const cwd = await withWorkspaces(call, folders);
  const { entries, more } = await select(call, { cwd }, most);
  return { entries: await withAncestors(call, entries), more };
}

export async function readEntry(call: Call, threadId: string): Promise<Entry> {
  const archive = await call("thread/list", { includedThreadIds: [threadId], archived: true });
  const { thread } = await call("thread/read", { threadId });
  return { thread, archived: archive.data.length > 0, parentId: thread.forkedFromId ?? null };
}

/** The path from `folder` to `path`, if that lies in it. */
export function within(folder: string, path: string): string | undefined {
  const rest = relative(folder, path);
  return isAbsolute(rest) || rest.split(sep)[0] === ".." ? undefined : rest;
}

async function select(call: Call, filter: ThreadListParams, most: number): Promise<Listing> {
  const found = new Map<string, Entry>();
  let more = false;
  for (const archived of [false, true]) {
    let cursor: string | null | undefined;
    let limit = most;
    do {
      const params = { ...filter, archived, cursor, limit, sortKey: "updated_at" as const };
      const page = await call("thread/list", params);
      for (const thread of page.data) {
        found.set(thread.id, { thread, archived, parentId: thread.forkedFromId ?? null });
      }
      cursor = page.nextCursor;
      limit -= page.data.length;
    } while (cursor && limit > 0);
    more ||= Boolean(cursor);
  }
  return { entries: [...found.values()], more };
}

/** The folders, and the same places in every copy of them, and in copies of copies. */
async function withWorkspaces(call: Call, folders: string[]): Promise<string[]> {
  const workspaces: ThreadWorkspace[] = [];
  let cursor: string | null | undefined;
  do {
    const page = await call("workspace/list", { cursor, limit: 1000 });
    workspaces.push(...page.data);
    cursor = page.nextCursor;
  } while (cursor);
  const real = await Promise.all(folders.map((folder) => realpath(folder).catch(() => folder)));
  return [...new Set([...folders, ...real])].flatMap((folder) => copiesOf(folder, workspaces));
}

function copiesOf(folder: string, workspaces: ThreadWorkspace[]): string[] {
  const places = [folder];
  // Each counts once, or one that lies inside its own source would be a copy of itself.
  const unused = new Set(workspaces.map((each) => each.workspaceFork));
  for (const place of places) {
    for (const workspace of unused) {
      const rest = within(workspace.sourcePath, place);
      if (rest === undefined) continue;
      places.push(join(workspace.path, rest));
      unused.delete(workspace);
    }
  }
  return places;
}

async function withAncestors(call: Call, listed: Entry[]): Promise<Entry[]> {
  const known = new Set(listed.map((entry) => entry.thread.id));
  const parents = new Map<string, string | null>();
  const deleted = new Set<string>();
  const wanted = new Set<string>();
  for (const { thread, parentId } of listed) {
    if (!parentId || known.has(parentId)) continue;
    if (!parents.has(thread.id)) {
      for (const node of (await call("thread/tree", { threadId: thread.id })).data) {
        parents.set(node.id, node.forkedFromId);
        if (node.deleted) deleted.add(node.id);
      }
    }
    let id: string | null | undefined = parentId;
    for (; id && !known.has(id) && !wanted.has(id); id = parents.get(id)) wanted.add(id);
  }
  const includedThreadIds = [...wanted].filter((id) => !deleted.has(id));
  const found = includedThreadIds.length
    ? (await select(call, { includedThreadIds }, includedThreadIds.length)).entries
    : [];
  return [...listed, ...found].map((entry) => {
    let parentId = entry.parentId;
    for (let steps = deleted.size; steps && parentId && deleted.has(parentId); steps--) {
      parentId = parents.get(parentId) ?? null;
    }
    return { ...entry, parentId };
  });
}
