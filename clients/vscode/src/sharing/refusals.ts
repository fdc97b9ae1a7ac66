/** The ways on from a push that was refused. */

import type { ThreadPushParams } from "@protocol";
import { Refusal } from "../server/refusal";

export type PushOptions = Omit<ThreadPushParams, "threadId">;

interface WayOn {
  question: string;
  detail: string;
  /** Each button, with the options that it adds. */
  choices: Record<string, PushOptions>;
}

/** The refusal's last line is advice for a terminal, which buttons replace. */
export function wayOn(error: unknown): WayOn | undefined {
  if (!(error instanceof Refusal)) return undefined;
  const cause = error.message.replace(/\n[^\n]*`--[^\n]*$/, "");
  if (error.reason === "secret-found") {
    return {
      question: "This thread seems to hold secrets.",
      detail: `${cause}\n\nA file that git ignores is never pushed.`,
      choices: {
        "Push a Redacted Copy": { redact: true },
        "Push as It Is": { allowSecrets: true },
      },
    };
  }
  if (!error.message.endsWith("`branch`")) return undefined;
  return {
    question: "The host has refused the thread.",
    detail: `${cause}\n\nIt may take only branches and tags. Everyone sees a branch in their list.`,
    choices: { "Push as a Branch": { branch: true } },
  };
}
