/** Finds a thread's sub-agents, and keeps what they ask until it is answered. */

import type { FileChangeItem, RequestId, ServerNotification } from "@protocol";
import type { Approval, SubAgent } from "../chat/bridge";
import type { Member } from "../threads/families";
import { titleOf } from "../threads/titles";

/** The sub-agents below a thread, at any depth. A fork's sub-agents are the fork's own. */
export function agentsBelow(member: Member | undefined): Member[] {
  const started = (member?.forks ?? []).filter(
    ({ thread }) => thread.parentThreadId === member?.thread.id,
  );
  return started.flatMap((each) => [each, ...agentsBelow(each)]);
}

/** The open approvals of all threads. One may come before the tree knows whose it is. */
export class OpenApprovals {
  private readonly approvals = new Map<RequestId, Approval>();
  /** By thread. The approval of a patch has only the id of its item. */
  private readonly patches = new Map<string, FileChangeItem[]>();

  add(approval: Approval): void {
    this.approvals.set(approval.id, approval);
  }

  clear(): void {
    this.approvals.clear();
    this.patches.clear();
  }

  hear({ method, params }: ServerNotification): void {
    if (method === "serverRequest/resolved") this.approvals.delete(params.requestId);
    if (method === "turn/completed") this.patches.delete(params.threadId);
    if (method !== "item/started" && method !== "item/completed") return;
    const { threadId, item } = params;
    if (item.type !== "fileChange") return;
    const others = (this.patches.get(threadId) ?? []).filter(({ id }) => id !== item.id);
    this.patches.set(threadId, method === "item/started" ? [...others, item] : others);
  }

  /**
   * The thread whose chat can end this one's wait. Tries put an equal question one at a time, so a
   * try may be waiting for the answer to another's.
   */
  askerFor(threadId: string, members: Map<string, Member>): string {
    const member = members.get(threadId);
    const siblings = (member?.thread.workspaceFork && member.parent?.forks) || [];
    const asking = new Set([...this.approvals.values()].map(({ params }) => params.threadId));
    return (
      [threadId, ...siblings.map(({ thread }) => thread.id)].find((id) => asking.has(id)) ??
      threadId
    );
  }

  /** What a thread's chat shows of its sub-agents. */
  below(member: Member | undefined): { agents: SubAgent[]; approvals: Approval[] } {
    const threads = agentsBelow(member).map(({ thread }) => thread);
    const ids = new Set(threads.map(({ id }) => id));
    const approvals = [...this.approvals.values()].filter(({ params }) => ids.has(params.threadId));
    const asking = new Set(approvals.map(({ params }) => params.threadId));
    const agents = threads.map((thread) => ({
      id: thread.id,
      title: titleOf(thread),
      isRunning: thread.status.type === "active",
      patches: (asking.has(thread.id) && this.patches.get(thread.id)) || [],
    }));
    return { agents, approvals };
  }
}
