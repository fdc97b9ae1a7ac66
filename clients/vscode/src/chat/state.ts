/** How a chat's state follows the server. Each function gives the changes to make. */

import type { HookRunSummary, RequestId, ServerNotification } from "@protocol";
import { MOST_NOTICES } from "../limits";
import { isRefusal, messageOf } from "../server/refusal";
import { workspaceIn } from "../workspaces/workspace";
import type { Approval, ChatState, Notice, Remedy } from "./bridge";

type Changes = Partial<ChatState>;

const ARCHIVED: Notice = { text: "This thread is archived.", remedies: ["unarchive"] };

const FILES_GONE: Notice = {
  text: "The files that this thread worked on are gone.",
  remedies: ["goOnInProject"],
};

const NEEDS_FILES = { ...FILES_GONE, text: "That needs this thread's files, which are gone." };

/** The refusals that say what a thread has lost. */
const DAMAGES: Record<string, Notice> = {
  "workspace-removed": NEEDS_FILES,
  "workspace-missing": NEEDS_FILES,
  "cwd-missing": NEEDS_FILES,
  "history-damaged": {
    text: "A part of this thread's history is missing. Put its file back, or go on without it.",
    remedies: ["repair"],
  },
};

/** Refusals whose own advice is for a program, in words and buttons for a person. */
const WAYS_ON: Record<string, Notice> = {
  ...DAMAGES,
  "thread-archived": { ...ARCHIVED, text: "That cannot be done while this thread is archived." },
  "thread-has-writer": {
    text: "Another window or program is using this thread. Try again later, or go on in a fork.",
    remedies: ["forkAndSend"],
  },
};

const UNLOADED = { loaded: false, approvals: [], background: [] } satisfies Changes;

/** What a chat has that belongs to its thread. */
export const NO_THREAD = {
  thread: null,
  title: "New thread",
  archived: false,
  usage: null,
  planning: false,
  goal: null,
  agents: [],
  ...UNLOADED,
} satisfies Changes;

export const INITIAL: ChatState = {
  ...NO_THREAD,
  visible: false,
  models: [],
  model: null,
  notices: [],
  outage: null,
  selection: null,
};

/** Whether a turn is running in this window's server, which can then steer and stop it. */
export function isRunning({ loaded, thread }: ChatState): boolean {
  return loaded && thread?.status.type === "active";
}

export function heard(state: ChatState, { method, params }: ServerNotification): Changes | null {
  switch (method) {
    case "thread/status/changed":
      return {
        thread: state.thread && { ...state.thread, status: params.status },
        ...(params.status.type === "notLoaded" && UNLOADED),
      };
    case "thread/archived":
      return { ...UNLOADED, archived: true };
    case "thread/unarchived":
      return { archived: false, ...triedAgain(state) };
    case "thread/tokenUsage/updated":
      return { usage: params.tokenUsage };
    case "serverRequest/resolved":
      return settled(state, params.requestId);
    case "thread/goal/updated":
      return { goal: params.goal };
    case "thread/goal/cleared":
      return { goal: null };
    case "hook/completed":
      return hookEnded(state, params.run);
    case "warning":
      return noticed(state, { text: params.message });
    default:
      return null;
  }
}

/** A hook that blocks a prompt leaves no item, so only this tells the user why nothing happened. */
function hookEnded(state: ChatState, { eventName, status, entries }: HookRunSummary): Changes {
  const said = entries.filter((each) => each.kind !== "context").map((each) => each.text);
  if (!said.length || (eventName === "stop" && status === "blocked")) return {}; // that has an item
  const did = { blocked: "objected", stopped: "objected", failed: "failed" }[status as string];
  return noticed(state, { text: `A ${eventName} hook ${did ?? "says"}: ${said.join(" ")}` });
}

/** A request that the server repeats keeps its place in the queue. */
export function asked({ approvals }: ChatState, approval: Approval): Changes {
  const isKnown = approvals.some((each) => each.id === approval.id);
  return { approvals: isKnown ? approvals : [...approvals, approval] };
}

export function settled({ approvals }: ChatState, id: RequestId): Changes {
  return { approvals: approvals.filter((each) => each.id !== id) };
}

export function noticed(state: ChatState, notice: Notice): Changes {
  const others = state.notices.filter((each) => each.text !== notice.text);
  return { notices: [...others, notice].slice(-MOST_NOTICES) };
}

export function refused(state: ChatState, error: unknown): Changes {
  if (state.outage) return {}; // which says all there is to say
  const known = Object.entries(WAYS_ON).find(([reason]) => isRefusal(error, reason))?.[1];
  return noticed(state, { text: messageOf(error), ...known, isRefusal: true });
}

export function isDamage(error: unknown): boolean {
  return Object.keys(DAMAGES).some((reason) => isRefusal(error, reason));
}

/** The notice that lasts as long as its cause. A refusal with the same button takes its place. */
export function standingNotice({ outage, archived, thread, notices }: ChatState): Notice | null {
  if (outage) return outage;
  const files = thread && workspaceIn(thread)?.status;
  const notice = archived ? ARCHIVED : files && files !== "active" ? FILES_GONE : null;
  return notices.some((each) => each.remedies?.[0] === notice?.remedies?.[0]) ? null : notice;
}

export function triedAgain({ notices }: ChatState): Changes {
  return { notices: notices.filter((each) => !each.isRefusal) };
}

/** Nothing runs or waits for an answer any more. `outage` is null while another server starts. */
export function serverLost(state: ChatState, outage: Notice | null): Changes {
  const { thread } = state;
  return {
    thread: thread && { ...thread, status: { type: "notLoaded" } },
    ...UNLOADED,
    ...triedAgain(state),
    outage,
  };
}

export function outageOf(kind: "missing" | "failed", text: string): Notice {
  const remedies: Remedy[] = kind === "missing" ? ["locateServer"] : ["restartServer", "showLog"];
  return { text, remedies };
}
