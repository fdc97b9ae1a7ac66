/** Builds the running turn from the server's notifications. */

import type { ServerNotification, ThreadItem, Turn, TurnPlanStep } from "@protocol";
import { OUTPUT_CHARS } from "../../src/limits";

export interface Live {
  turn: Turn;
  plan: TurnPlanStep[];
  /** Why the model is being asked again. */
  retrying: string | null;
}

export function advance(before: Live | null, { method, params }: ServerNotification): Live | null {
  if (method === "turn/started" || method === "turn/completed") {
    const live = liveAs(before, params.turn.id);
    return {
      ...live,
      turn: { ...params.turn, items: overlay(live.turn.items, params.turn.items) },
    };
  }
  if (!("turnId" in params)) return before;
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
  };
}

function extended(parts: string[], index: number, delta: string): string[] {
  const length = Math.max(parts.length, index + 1);
  return Array.from({ length }, (_, at) => (parts[at] ?? "") + (at === index ? delta : ""));
}
