/** The words for how a turn is going, and for how an action ended. */

import type { CommandAction, ThreadItem, Turn } from "@protocol";
import { SILENCE_MS } from "../../src/limits";
import type { Live } from "./live";

type Action = Extract<ThreadItem, { interruption?: unknown; status: unknown }>;

const INTERRUPTIONS = { stopped: "stopped", cutOff: "cut off" };

/** What went wrong with a command, a patch or a call, if anything did. */
export function faultOf(item: Action): string | undefined {
  if (item.interruption) return INTERRUPTIONS[item.interruption];
  if (item.type === "commandExecution" && item.exitCode) return `exit ${item.exitCode}`;
  return item.status === "failed" || item.status === "declined" ? item.status : undefined;
}

/** As "Read a.txt". Undefined for a command that may do more than read, list and search. */
export function labelOf(actions: CommandAction[]): string | undefined {
  const labels = actions.map(({ type, name, path, query }) => {
    if (type === "read") return `Read ${name}`;
    if (type === "listFiles") return `List ${path ?? "files"}`;
    if (type !== "search") return undefined;
    return ["Search", query && `for ${query}`, path && `in ${path}`].filter(Boolean).join(" ");
  });
  return labels.length && labels.every(Boolean) ? labels.join(", ") : undefined;
}

/** Why a turn has no proper end. A `failure` is one that nobody asked for. */
export function endOf(turn: Turn): { text: string; failure: boolean } | undefined {
  if (turn.interruptedBy === "server") {
    return { text: "Cut off: the server ended during this turn.", failure: true };
  }
  if (turn.error) return { text: turn.error.message, failure: true };
  if (turn.status !== "interrupted") return undefined;
  const text =
    turn.interruptedBy === "fork" ? "The rest of this turn is not in this thread" : "Stopped";
  return { text, failure: false };
}

/** How long the model has said nothing, if that is long. An action that runs is not its silence. */
export function silenceOf(live: Live | null, now: number): number | undefined {
  if (live?.turn.status !== "inProgress") return undefined;
  const isActing = live.turn.items.some((item) => "status" in item && item.status === "inProgress");
  const quiet = now - live.heardAt;
  return !isActing && quiet >= SILENCE_MS ? quiet : undefined;
}

/** As `0:07` or `1:02:03`. */
export function clock(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const two = (number: number) => String(Math.floor(number) % 60).padStart(2, "0");
  const hours = Math.floor(seconds / 3600);
  return `${hours ? `${hours}:${two(seconds / 60)}` : Math.floor(seconds / 60)}:${two(seconds)}`;
}
