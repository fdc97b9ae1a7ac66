/** Builds the running turn from the server's notifications. */

import type { ServerNotification, ThreadItem, Turn, TurnPlanStep } from "@protocol";
import { OUTPUT_CHARS } from "../../src/limits";

const JOINED_LATE_MS = 2_000;

export interface Live {
  turn: Turn;
  plan: TurnPlanStep[];
  /** Why the model is being asked again. */
  retrying: string | null;
  /** When it began, and when the last of it was heard, by this page's clock. */
  beganAt: number;
  heardAt: number;
}

export function advance(before: Live | null, event: ServerNotification, now: number): Live | null {
  const live = apply(before, event);
  if (!live || live === before) return before;
  // The server's clock may differ from ours, so it counts only for a turn that we join late.
  const startedAt = (live.turn.startedAt ?? Infinity) * 1000;
  const beganAt = live.beganAt || (now - startedAt > JOINED_LATE_MS ? startedAt : now);
  return { ...live, beganAt, heardAt: now };
}

/** The turn of a command's output or end. These may come long after that turn has ended. */
export function turnOfCommand({ method, params }: ServerNotification): string | undefined {
  const ends = method === "item/completed" && params.item.type === "commandExecution";
  return ends || method === "item/commandExecution/outputDelta" ? params.turnId : undefined;
}

/** A turn that is not the live one, after an event about it. */
export function amended(turn: Turn, event: ServerNotification): Turn {
  return apply({ ...liveAs(null, turn.id), turn }, event)?.turn ?? turn;
}

/** The turn as its server's death leaves it. */
export function cutOff(live: Live | null): Live | null {
  if (live?.turn.status !== "inProgress") return live;
  const items = live.turn.items.map((item) =>
    "status" in item && item.status === "inProgress"
      ? ({ ...item, status: "failed", interruption: "cutOff" } as ThreadItem)
      : item,
  );
  return { ...live, turn: { ...live.turn, items, status: "interrupted", interruptedBy: "server" } };
}

function apply(before: Live | null, { method, params }: ServerNotification): Live | null {
  if (method === "turn/started" || method === "turn/completed") {
    const live = liveAs(before, params.turn.id);
    return {
      ...live,
      turn: { ...params.turn, items: overlay(live.turn.items, params.turn.items) },
    };
  }
  if (!("turnId" in params) || !params.turnId || "run" in params) return before;
  const live = liveAs(before, params.turnId);
  const withItems = (items: ThreadItem[]) => ({
    ...live,
    turn: { ...live.turn, items },
    retrying: null,
  });
  const edit = <T extends ThreadItem["type"]>(
    id: string,
    type: T,
    change: (item: Extract<ThreadItem, { type: T }>) => object,
  ) =>
    withItems(
      live.turn.items.map((item) =>
        item.id === id && item.type === type ? { ...item, ...change(item as never) } : item,
      ),
    );

  switch (method) {
    case "item/started":
    case "item/completed":
      return withItems(overlay(live.turn.items, [params.item]));
    case "item/agentMessage/delta":
      return edit(params.itemId, "agentMessage", ({ text }) => ({ text: text + params.delta }));
    case "item/plan/delta":
      return edit(params.itemId, "plan", ({ text }) => ({ text: text + params.delta }));
    case "item/reasoning/summaryTextDelta":
      return edit(params.itemId, "reasoning", ({ summary }) => ({
        summary: extended(summary, params.summaryIndex, params.delta),
      }));
    case "item/reasoning/textDelta":
      return edit(params.itemId, "reasoning", ({ content }) => ({
        content: extended(content, params.contentIndex, params.delta),
      }));
    case "item/commandExecution/outputDelta":
      return edit(params.itemId, "commandExecution", ({ aggregatedOutput }) => ({
        aggregatedOutput: ((aggregatedOutput ?? "") + params.delta).slice(-OUTPUT_CHARS),
      }));
    case "turn/plan/updated":
      return { ...live, plan: params.plan };
    case "error":
      return { ...live, retrying: params.willRetry ? params.error.message : null };
    default:
      return before;
  }
}

/** The newer of two with one id takes the older's place, and the rest follow. */
export function overlay<T extends { id: string }>(older: T[], newer: T[]): T[] {
  return [...new Map([...older, ...newer].map((each) => [each.id, each])).values()];
}

function liveAs(live: Live | null, id: string): Live {
  if (live?.turn.id === id) return live;
  return {
    turn: { id, status: "inProgress", items: [], itemsView: "full" },
    plan: [],
    retrying: null,
    beganAt: 0,
    heardAt: 0,
  };
}

function extended(parts: string[], index: number, delta: string): string[] {
  const length = Math.max(parts.length, index + 1);
  return Array.from({ length }, (_, at) => (parts[at] ?? "") + (at === index ? delta : ""));
}
