/** Lets the user edit a merge's summary in an editor, as git does with a commit's message. */

import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as vscode from "vscode";
import { offer } from "../dialogs";

/** Returns the text as it was last saved, once its tab is closed. */
export async function editSummary(draft: string): Promise<string> {
  const { tabGroups } = vscode.window;
  const folder = await mkdtemp(join(tmpdir(), "threadfork-"));
  const uri = vscode.Uri.file(join(folder, "Summary.md"));
  const tabs = () =>
    tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(({ input }) => input instanceof vscode.TabInputText && input.uri.path === uri.path);
  try {
    // The mark says UTF-8, whatever encoding the user's files have.
    await writeFile(uri.fsPath, `\ufeff${draft}`);
    const { document } = await vscode.window.showTextDocument(uri, { preview: false });
    offer("Edit the summary. Then save and close it, to go on with the merge.", {
      "Save and Close": async () =>
        tabs().length && (await document.save(), tabGroups.close(tabs())),
    });
    await new Promise<void>((resolve) => {
      const listening = tabGroups.onDidChangeTabs(({ closed }) => {
        if (closed.length && !tabs().length) resolve(void listening.dispose());
      });
    });
    return (await readFile(uri.fsPath, "utf8")).trim();
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
