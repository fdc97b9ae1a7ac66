/** The message that the user is writing. The extension is told of each change, and keeps it. */

import type { Ask } from "../../src/chat/bridge";
import {
  type Draft,
  EMPTY,
  inputOf,
  isEmpty,
  joined,
  mention,
  without,
} from "../../src/chat/message";

export class Writing {
  /** Keystrokes redraw only the views that are in here, and not the conversation. */
  readonly watchers = new Set<() => void>();
  draft = EMPTY;
  sending = false;

  constructor(
    private readonly ask: Ask,
    private readonly keep: (changes: Partial<Draft>) => void,
  ) {}

  edit(changes: Partial<Draft>): void {
    this.draft = { ...this.draft, ...changes };
    this.keep(changes);
    this.changed();
  }

  add(more: Draft): void {
    if (more.text || more.attachments.length) this.edit(joined(this.draft, more));
  }

  /** Puts a file in place of the `@` word that ends at the caret, and says where the caret goes. */
  complete(caret: number, path: string): number {
    const { text } = this.draft;
    const start = caret - (queryAt(text, caret)?.length ?? 0) - 1;
    const before = joined({ ...this.draft, text: text.slice(0, start) }, mention(path));
    this.edit({ ...before, text: before.text + text.slice(caret) });
    return before.text.length;
  }

  /** The draft stays until the server has it, and so does whatever is added meanwhile. */
  async submit(action: "send" | "forkAndSend"): Promise<boolean> {
    const sent = this.draft;
    if (this.sending || (action === "send" && isEmpty(sent))) return false;
    this.sending = true;
    this.changed();
    const taken = await this.ask(action, inputOf(sent));
    this.sending = false;
    if (taken) this.edit(without(this.draft, sent));
    else this.changed();
    return Boolean(taken);
  }

  private changed(): void {
    for (const watcher of this.watchers) watcher();
  }
}

/** What follows the `@` of the word that ends at the caret, if it begins with one. */
export function queryAt(text: string, caret: number): string | undefined {
  const word = text
    .slice(Math.max(0, caret - 256), caret)
    .split(/\s/)
    .at(-1);
  return word?.startsWith("@") ? word.slice(1) : undefined;
}
