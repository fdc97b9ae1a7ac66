/** What a thread is called on screen. */

import type { Thread } from "@protocol";
import { TITLE_CHARS } from "../limits";

const FORK_NAME = /^fork: (?!.* \(fork: )(.+)$|^.* \(fork: (.+)\)$/s;

/** A fork goes by its own part of `<parent> (fork: <name>)`, since its parent is shown beside it. */
export function titleOf(thread: Pick<Thread, "name" | "preview" | "forkedFromId">): string {
  const own = thread.forkedFromId ? thread.name?.match(FORK_NAME) : null;
  const text = own?.[1] ?? own?.[2] ?? thread.name ?? thread.preview;
  const letters = [...text.replace(/\s+/g, " ").trim()];
  const cut = letters.length > TITLE_CHARS ? "…" : "";
  return letters.slice(0, TITLE_CHARS).join("") + cut || "Untitled";
}
