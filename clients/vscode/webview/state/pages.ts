/** The few pages of a thread that are on screen, oldest first. Their number is bounded. */

import type { HistoryGap, SortDirection, Thread, ThreadTurnsListResponse, Turn } from "@protocol";
import { PAGES_SHOWN, TURNS_PER_PAGE } from "../../src/limits";
import { overlay } from "./live";

export interface Page {
  turns: Turn[];
  /** The cursors of its neighbours; null at an end of the thread. */
  older: string | null;
  newer: string | null;
  gaps: HistoryGap[];
}

export function pageOf(
  reply: ThreadTurnsListResponse,
  direction: SortDirection,
  fromEnd: boolean,
): Page {
  const onwards = reply.nextCursor ?? null;
  const back = fromEnd ? null : (reply.backwardsCursor ?? null);
  const gaps = reply.historyGaps ?? [];
  return direction === "asc"
    ? { turns: reply.data, older: back, newer: onwards, gaps }
    : { turns: reply.data.toReversed(), older: onwards, newer: back, gaps };
}

export function turnsOf(pages: Page[]): Turn[] {
  return overlay(
    [],
    pages.flatMap((page) => page.turns),
  ); // a backwards cursor repeats one turn
}

export function reachesEnd(pages: Page[]): boolean {
  return !pages.at(-1)?.newer;
}

export function isOverfull(pages: Page[]): boolean {
  return turnsOf(pages).length > PAGES_SHOWN * TURNS_PER_PAGE;
}

export function withOlder(pages: Page[], page: Page): Page[] {
  return [page, ...pages].slice(0, PAGES_SHOWN);
}

export function withNewer(pages: Page[], page: Page): Page[] {
  return [...pages, page].slice(-PAGES_SHOWN);
}

/** Adds to the thread's end, which the pages must reach. */
export function withTurns(pages: Page[], turns: Turn[]): Page[] {
  const last = pages.at(-1) ?? { turns: [], older: null, newer: null, gaps: [] };
  return [...pages.slice(0, -1), { ...last, turns: overlay(last.turns, turns) }];
}

/** Adds a turn as it was heard, which may have been only from its middle. */
export function withHeard(pages: Page[], heard: Turn): Page[] {
  if (!reachesEnd(pages)) return pages;
  const stored = pages.at(-1)?.turns.find((turn) => turn.id === heard.id);
  return withTurns(pages, [{ ...heard, items: overlay(stored?.items ?? [], heard.items) }]);
}

export function withChanged(pages: Page[], id: string, change: (turn: Turn) => Turn): Page[] {
  const changed = (turn: Turn) => (turn.id === id ? change(turn) : turn);
  return pages.map((page) => ({ ...page, turns: page.turns.map(changed) }));
}

/** How many of the turns, from the oldest on, came from the thread's parent. */
export function inheritedCount(turns: Turn[], thread: Thread | null, beforeFork: boolean): number {
  if (!thread?.forkedAtTurnId) return 0;
  const count = turns.findIndex((turn) => turn.id === thread.forkedAtTurnId) + 1;
  if (count || beforeFork) return count || turns.length;
  // A revert may have taken the fork point out of the history.
  return turns.findLastIndex((turn) => (turn.startedAt ?? Infinity) < thread.createdAt) + 1;
}
