/** What a thread is called on screen. */

import type { Thread } from "@protocol";
import { TITLE_CHARS } from "../limits";

type Named = Pick<Thread, "name" | "preview" | "forkedFromId">;

const FORK_NAME = /^fork: (?!.* \(fork: )(.+)$|^.* \(fork: (.+)\)$/s;

/** A fork goes by its own part of `<parent> (fork: <name>)`, since its parent is shown beside it. */
export function nameOf(thread: Named): string | undefined {
  const own = thread.forkedFromId ? thread.name?.match(FORK_NAME) : null;
  return own?.[1] ?? own?.[2] ?? thread.name ?? undefined;
}

export function titleOf(thread: Named): string {
  return clipped(nameOf(thread) ?? thread.preview, TITLE_CHARS) || "Untitled";
}

/** The text on one line, with an ellipsis in place of all after its first `most` characters. */
export function clipped(text: string, most: number): string {
  const letters = [...text.replace(/\s+/g, " ").trim()];
  return letters.slice(0, most).join("") + (letters.length > most ? "…" : "");
}
