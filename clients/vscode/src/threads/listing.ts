/** Finds the threads in and below some folders, those of their workspace forks, and ancestors. */

import { realpath } from "node:fs/promises";
import { isAbsolute, join, relative, sep } from "node:path";
import type { Thread, ThreadListParams, ThreadWorkspace } from "@protocol";
import { SEARCH_HITS } from "../limits";
import type { Call } from "../server/connection";

export interface Entry {
  thread: Thread;
  archived: boolean;
  /** The thread that it stands under: its nearest ancestor that has not been deleted. */
  parentId: string | null;
}

export interface Listing {
  entries: Entry[];
  more: boolean;
  /** The window's folders, and their copies in workspaces. */
  places: string[];
}

/** Unless it is asked for both, the server leaves sub-agents out. */
const ALL_KINDS = ["vscode", "subAgent"];

export const NOTHING: Listing = { entries: [], more: false, places: [] };

export async function listThreads(call: Call, folders: string[], most: number): Promise<Listing> {
  if (!folders.length) return NOTHING;
  const places = await withWorkspaces(call, folders);
  // One list for each kind, or the sub-agents of one thread could crowd out all the others.
  const lists = await Promise.all(
    ALL_KINDS.map((kind) =>
      select(call, { cwd: places, subfolders: true, sourceKinds: [kind] }, most),
    ),
  );
  const entries = await withAncestors(
    call,
    lists.flatMap((list) => list.entries),
  );
  return { entries, more: lists.some((list) => list.more), places };
}

/** The listing with one thread read again. It is added if it is new, or was too old to be listed. */
export async function withThread(call: Call, listing: Listing, threadId: string): Promise<Listing> {
  const { thread } = await call("thread/read", { threadId });
  const { entries, places } = listing;
  const at = entries.findIndex((entry) => entry.thread.id === threadId);
  if (at >= 0) return { ...listing, entries: entries.with(at, { ...entries[at]!, thread }) };
  if (places.every((place) => within(place, thread.cwd) === undefined)) return listing;
  // Only a list can tell whether it is archived, or has no file yet.
  const added = (await select(call, { includedThreadIds: [threadId] }, 1)).entries;
  return { ...listing, entries: await withAncestors(call, [...entries, ...added]) };
}

/** The threads of any age whose name or messages hold the words. Forks do not repeat a hit. */
export async function searchThreads(
  call: Call,
  cwd: string[],
  searchTerm: string,
): Promise<(Entry & { snippet?: string })[]> {
  const params = { searchTerm, cwd, subfolders: true, distinct: true, limit: SEARCH_HITS };
  const pages = [false, true].map(async (archived) => {
    const { data } = await call("thread/search", {
      ...params,
      sourceKinds: ALL_KINDS,
      archived,
      sortKey: "updated_at",
    });
    return data.map(({ thread, snippet, turnId }) => ({
      ...entryOf(thread, archived),
      snippet: turnId ? snippet : undefined,
    }));
  });
  return (await Promise.all(pages)).flat();
}

export async function isArchived(call: Call, threadId: string): Promise<boolean> {
  const archive = await call("thread/list", {
    includedThreadIds: [threadId],
    sourceKinds: ALL_KINDS,
    archived: true,
  });
  return archive.data.length > 0;
}

/** The path from `folder` to `path`, if that lies in it. */
export function within(folder: string, path: string): string | undefined {
  const rest = relative(folder, path);
  return isAbsolute(rest) || rest.split(sep)[0] === ".." ? undefined : rest;
}

function entryOf(thread: Thread, archived: boolean): Entry {
  return { thread, archived, parentId: thread.parentThreadId ?? thread.forkedFromId ?? null };
}

async function select(call: Call, filter: ThreadListParams, most: number) {
  const found = new Map<string, Entry>();
  let more = false;
  for (const archived of [false, true]) {
    let cursor: string | null | undefined;
    let limit = most;
    do {
      const params = {
        sourceKinds: ALL_KINDS,
        ...filter,
        archived,
        cursor,
        limit,
        sortKey: "updated_at" as const,
      };
      const page = await call("thread/list", params);
      for (const thread of page.data) found.set(thread.id, entryOf(thread, archived));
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
      const isBelow = within(place, workspace.sourcePath) !== undefined;
      const rest = isBelow ? "" : within(workspace.sourcePath, place);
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
        parents.set(node.id, node.parentThreadId ?? node.forkedFromId);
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
