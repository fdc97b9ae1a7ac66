/** The workspace that a thread works in. A chat's page uses this too. */

import type { Thread, WorkspaceFork } from "@protocol";

/** Its own, or the one that it shares with an ancestor. */
export function workspaceIn(thread: Thread): WorkspaceFork | undefined {
  return thread.workspaceFork ?? thread.sharedWorkspace ?? undefined;
}

/** The folder of the workspace's source that the thread's own folder is a copy of. */
export function sourceFolderOf(thread: Thread): string | undefined {
  const workspace = workspaceIn(thread);
  if (!workspace || !`${thread.cwd}/`.startsWith(`${workspace.path}/`)) return undefined;
  return workspace.sourcePath + thread.cwd.slice(workspace.path.length);
}

/** Says whose files the thread works on, unless they are the project's. */
export function filesTag(thread: Thread): string | undefined {
  const status = workspaceIn(thread)?.status;
  if (status !== "active") return status && `files ${status}`;
  return thread.workspaceFork ? "own files" : "shared files";
}
