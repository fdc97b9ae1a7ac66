/** What the page of a comparison and the extension say to each other, and the words for a try. */

import type { Comparison, ThreadTryParams, Try, TryDetails } from "@protocol";
import { DIFF_LINES, MOST_TRIES } from "../limits";

/** The commands of package.json that the page may run, on one of its tries. */
export const TRY_COMMANDS = ["open", "showChanges", "merge", "removeWorkspace"] as const;

export type FromTries =
  | { type: "ready" | "stop" | "openParent" }
  | { type: "answer"; threadId: string }
  | { type: "run"; command: (typeof TRY_COMMANDS)[number]; threadId: string };

/** The long parts go by themselves, since they change far less often. */
export type ToTries = { comparison?: Comparison; details?: Record<string, TryDetails> };

export function hasEnded({ status }: Try): boolean {
  return status === "completed" || status === "failed" || status === "interrupted";
}

/** A try's icon and its state in words. */
export function resultOf(each: Try): [string, string] {
  if (each.status === "waiting") return ["bell-dot", "needs your answer"];
  if (!hasEnded(each)) return ["loading", each.status];
  if (each.passed) return ["pass", "passed"];
  if (each.passed === false) return ["error", `failed the check (exit ${each.exitCode})`];
  if (each.status === "failed") return ["error", "its turn failed"];
  return each.status === "interrupted" ? ["debug-stop", "stopped"] : ["check", "done"];
}

/** Columns keep their places while any runs, so that no button moves under the pointer. */
export function inOrder({ status, tries }: Comparison): Try[] {
  return status === "running" ? tries : tries.toSorted((a, b) => a.rank - b.rank);
}

export function outcomeOf({ status, check, tries, winnerId, merge }: Comparison): string {
  if (status === "running") return `${tries.filter(hasEnded).length} of ${tries.length} ended`;
  const winner = tries.find(({ threadId }) => threadId === winnerId)?.name;
  if (winner && merge === "merged") return `${winner} won, and was merged`;
  if (winner) return merge ? `${winner} won, but could not be merged` : `${winner} won`;
  if (status === "stopped") return "Stopped";
  return check ? "No winner" : "All have ended";
}

/** Changes whenever a try's details may have. */
export function stageOf({ tries }: Comparison): string {
  return JSON.stringify(tries.map((each) => [each.turnId, each.passed, hasEnded(each)]));
}

export function detailsOf({ tries }: Comparison): Record<string, TryDetails> {
  const shortened = tries.flatMap(({ threadId, details }) => {
    if (!details) return [];
    const lines = details.diff.split("\n", DIFF_LINES + 1);
    if (lines.length > DIFF_LINES) lines[DIFF_LINES] = '@@ "Changes" has the rest';
    return [[threadId, { ...details, files: [], diff: lines.join("\n") }]];
  });
  return Object.fromEntries(shortened);
}

/** Reads a number of tries, or the names of models. Undefined if it is neither. */
export function parseTries(text: string): Pick<ThreadTryParams, "forks" | "models"> | undefined {
  const words = text.split(/[\s,]+/).filter(Boolean);
  if (words.length > MOST_TRIES || !words.length) return undefined;
  if (words.every((word) => Number.isNaN(Number(word)))) {
    return { models: words.map((model) => ({ model })) };
  }
  const forks = Number(text);
  return Number.isInteger(forks) && forks > 0 && forks <= MOST_TRIES ? { forks } : undefined;
}
