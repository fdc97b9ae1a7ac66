/** Removing a fork's files, with all that this costs said first, and going on without them. */

import type { Thread, ThreadWorkspaceStatusResponse } from "@protocol";
import { count, listOf, saveFirst, some, STALE } from "../changes/preview";
import { confirm, inform, tell, whileShowing } from "../dialogs";
import type { Call } from "../server/connection";
import { isRefusal } from "../server/refusal";
import { pickFolder } from "../threads/folders";
import { titleOf } from "../threads/titles";
import { workspaceIn } from "./workspace";

const FORCE = "Remove Anyway";

export async function removeWorkspace(call: Call, thread: Thread): Promise<void> {
  const { id: threadId, workspaceFork } = thread;
  const title = `"${titleOf(thread)}"`;
  if (!workspaceFork) throw new Error(`${title} has no files of its own.`);
  const { path } = workspaceFork;
  if (!(await saveFirst([path]))) return;

  async function look() {
    const status = await whileShowing("Comparing", call("thread/workspace/status", { threadId }));
    const force = status.unmerged?.length !== 0 || Boolean(status.busy);
    return { force, detail: [`This deletes ${path}.`, ...(await lossesOf(call, status))] };
  }

  let seen = await look();
  for (let notes: string[] = []; ; notes = [STALE]) {
    const detail = [...notes, ...seen.detail].join("\n\n");
    if (!(await confirm(`Remove the files of ${title}?`, detail, seen.force ? FORCE : "Remove")))
      return;
    const agreed = seen.detail.join();
    seen = await look();
    if (seen.detail.join() === agreed) break;
  }
  const params = { threadId, confirmPath: path, force: seen.force };
  const { recovery } = await whileShowing("Removing", call("thread/workspace/remove", params));
  const done = `Removed the files of ${title}.`;
  // Where the work is kept must not fade away like a passing message.
  void (recovery ? tell(done, recovery) : inform(done));
}

/** Moves a thread whose files are gone to the folder that they came from, or else to the window's. */
export async function goOnInProject(call: Call, thread: Thread): Promise<void> {
  const threadId = thread.id;
  if (workspaceIn(thread)) {
    try {
      return void (await call("thread/workspace/leave", { threadId }));
    } catch (error) {
      if (!isRefusal(error, "source-missing")) throw error;
    }
  }
  const cwd = await pickFolder();
  if (cwd) await call("thread/resume", { threadId, cwd, excludeTurns: true });
}

/** Says which of a workspace's work its source lacks, if any. */
export function unmergedIn({ unmerged, workspaceFork }: ThreadWorkspaceStatusResponse): string[] {
  const source = workspaceFork.sourcePath;
  if (!unmerged)
    return [`Its files cannot be compared with ${source}, so it may have unmerged work.`];
  return listOf(`It has work that is not merged into ${source}:`, some(unmerged));
}

async function lossesOf(call: Call, status: ThreadWorkspaceStatusResponse): Promise<string[]> {
  const { ignored, sharedBy, forks, busy, workspaceFork } = status;
  const titles = (ids: string[]) =>
    Promise.all(
      ids.map((threadId) =>
        call("thread/read", { threadId }).then(
          ({ thread }) => titleOf(thread),
          () => "a deleted thread",
        ),
      ),
    );
  const unmerged = unmergedIn(status);
  return [
    ...unmerged,
    ...listOf("Ignored files are in no merge:", some(ignored)),
    ...(unmerged.length || ignored.length ? ["These are set aside, and you are told where."] : []),
    ...listOf(
      `${count(sharedBy.length, "other thread")} will lose these files too, and can go on in the project:`,
      some(await titles(sharedBy)),
    ),
    ...listOf(
      `The forks that were made from these files will merge into ${workspaceFork.sourcePath}:`,
      some(await titles(forks.map(({ id }) => id))),
    ),
    ...(busy
      ? [`It is in use: ${busy.replace(/(remove with )?`force`/, `choose "${FORCE}"`)}`]
      : []),
  ];
}
