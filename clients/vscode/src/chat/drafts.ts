/**
 * Keeps unsent messages on disk, so that they outlive their tab, their thread and their window.
 * A draft's key is its thread's id, or one from `newKey`. Each window writes files of its own,
 * `KEY.WINDOW.PART`, so two windows never overwrite each other.
 */

import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Draft, EMPTY, joined } from "./message";

const NEW = "new-";

/** A key for the draft of a chat that has no thread yet. */
export function newKey(): string {
  return NEW + randomUUID();
}

export function isNewKey(key: string): boolean {
  return key.startsWith(NEW);
}

export class Drafts {
  private readonly window = randomUUID();

  constructor(private readonly folder: string) {}

  keys(): string[] {
    return [...new Set(this.names().map((name) => name.split(".")[0]!))];
  }

  /** The parts have a file each, so that a keystroke does not write the images again. */
  keep(key: string, changes: Partial<Draft>): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    for (const [part, value] of Object.entries(changes)) {
      const path = join(this.folder, `${key}.${this.window}.${part}`);
      if (!value.length) rmSync(path, { force: true });
      else {
        writeFileSync(`${path}~`, JSON.stringify(value));
        renameSync(`${path}~`, path);
      }
    }
  }

  /** Joins what all windows have left under `key`, and keeps it as this window's under `to`. */
  take(key: string, to = key): Draft {
    const names = this.names().filter((name) => name.startsWith(`${key}.`));
    const parts = names.map((name) => this.read(name));
    let draft = EMPTY;
    for (const part of parts.sort((a, b) => b.text.length - a.text.length)) {
      draft = joined(draft, draft.text.includes(part.text) ? { ...part, text: "" } : part);
    }
    if (names.length) this.keep(to, draft);
    const old = names.filter((name) => !name.startsWith(`${to}.${this.window}.`));
    for (const name of old) rmSync(join(this.folder, name), { force: true });
    return draft;
  }

  private names(): string[] {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    return readdirSync(this.folder).filter((name) => /\.(text|attachments)$/.test(name));
  }

  private read(name: string): Draft {
    try {
      const value: unknown = JSON.parse(readFileSync(join(this.folder, name), "utf8"));
      return { ...EMPTY, [name.split(".")[2]!]: value };
    } catch {
      return EMPTY; // another window has just sent it, or a power cut has emptied the file
    }
  }
}
