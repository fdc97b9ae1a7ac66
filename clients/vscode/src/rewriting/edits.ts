/** Turns a selection of turns into a rewrite's edits, and its reply into words. */

import type { SecretRemains, SquashRange, Turn } from "@protocol";
import { draftOf } from "../chat/message";
import { TITLE_CHARS } from "../limits";
import { clipped } from "../threads/titles";

/** A turn's place in its thread, and the start of its prompt. */
export function labelOf({ items }: Turn, index: number): string {
  const prompt = items.find((item) => item.type === "userMessage")?.content ?? [];
  return `${index + 1}. ${clipped(draftOf(prompt).text, TITLE_CHARS) || "(no prompt)"}`;
}

/** One range for each run of selected turns, so that no turn between two of them is squashed. */
export function rangesOf(all: string[], selected: string[]): SquashRange[] {
  const chosen = new Set(selected);
  const ranges: SquashRange[] = [];
  for (const [index, id] of all.entries()) {
    if (!chosen.has(id)) continue;
    const last = ranges.at(-1);
    if (last && last.lastTurnId === all[index - 1]) last.lastTurnId = id;
    else ranges.push({ firstTurnId: id, lastTurnId: id });
  }
  return ranges;
}

/** Each place that would still hold a secret once the original is deleted, and how to erase it. */
export function placesOf(
  { threadIds, snapshots, paths }: SecretRemains,
  originalId: string,
  nameOf: (threadId: string) => string,
): string[] {
  return [
    ...threadIds.map((id) => `The thread ${nameOf(id)}: redact and delete it too`),
    ...snapshots.map(({ threadId, paths }) =>
      threadId === originalId
        ? `The original's snapshots of ${paths.join(", ")}: they go with it and its workspace`
        : `Snapshots of ${paths.join(", ")}: delete ${nameOf(threadId)}, and its workspace`,
    ),
    ...paths.map((path) => `${path}: edit it`),
  ];
}
