/** Asks which thread or model a command is for. */

import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import { complain, inform, plain } from "../dialogs";
import { SEARCH_DELAY_MS } from "../limits";
import type { Catalog } from "./catalog";
import { type Entry, searchThreads } from "./listing";
import { factsOf } from "./rows";
import { titleOf } from "./titles";

interface Choice extends vscode.QuickPickItem {
  /** The choice with no id lists older threads. */
  id?: string;
}

const OLDER: Choice = { label: "$(more) Show older threads" };

/** Lists the tree's threads. What the user types is also looked for in every thread's messages. */
export async function pickThread(
  catalog: Catalog,
  fits: (entry: Entry) => boolean,
): Promise<string | undefined> {
  await catalog.loading;
  if (catalog.problem) throw new Error(catalog.problem);
  const known = listed(catalog, fits);
  if (!known.length) return void inform("This folder has no thread that the command applies to.");
  const picker = vscode.window.createQuickPick<Choice>();
  picker.placeholder = "Choose a thread, or type words from its name or its messages";
  picker.matchOnDescription = true;
  picker.items = known;

  async function search(term: string): Promise<void> {
    if (picker.items.some((each) => each.alwaysShow)) picker.items = listed(catalog, fits);
    picker.busy = Boolean(term.trim());
    await setTimeout(SEARCH_DELAY_MS);
    if (!term.trim() || term !== picker.value) return;
    const hits = await searchThreads(catalog.server.call, catalog.listing.places, term);
    if (term !== picker.value) return;
    const found = hits.filter(fits).map((hit) => ({
      ...choiceOf(catalog, hit),
      detail: hit.snippet && plain(hit.snippet),
      alwaysShow: true,
    }));
    const rest = listed(catalog, fits).filter(({ id }) => found.every((hit) => hit.id !== id));
    picker.items = [...found, ...rest];
    picker.busy = false;
  }

  return new Promise((resolve) => {
    picker.onDidChangeValue((term) => search(term).catch(complain));
    picker.onDidAccept(async () => {
      const [chosen] = picker.selectedItems;
      if (chosen?.id) resolve(chosen.id);
      if (chosen?.id) return picker.hide();
      if (!chosen) return;
      await catalog.showMore();
      picker.items = listed(catalog, fits);
    });
    picker.onDidHide(() => resolve(void picker.dispose()));
    picker.show();
  });
}

export async function askModel(): Promise<string | undefined> {
  const options = { title: "Model", prompt: "Name any model of this thread's provider." };
  return (await vscode.window.showInputBox(options))?.trim() || undefined;
}

function listed(catalog: Catalog, fits: (entry: Entry) => boolean): Choice[] {
  const choices = catalog.listing.entries
    .filter(fits)
    .sort((a, b) => b.thread.updatedAt - a.thread.updatedAt)
    .map((entry) => choiceOf(catalog, entry));
  return catalog.listing.more ? [...choices, OLDER] : choices;
}

function choiceOf({ families }: Catalog, entry: Entry): Choice {
  const parent = families.members.get(entry.parentId ?? "");
  const tie = entry.thread.parentThreadId ? "started by" : "fork of";
  const origin = parent ? [`${tie} ${titleOf(parent.thread)}`] : [];
  const description = plain([...origin, ...factsOf(entry)].join(" · "));
  return { id: entry.thread.id, label: plain(titleOf(entry.thread)), description };
}
