/** Providers' API keys, in the editor's secret storage. The server gets them in its environment. */

import * as vscode from "vscode";
import { inform, plain } from "../dialogs";
import type { Call } from "./connection";

const SECRET = "keys";

export class Keys {
  constructor(private readonly secrets: vscode.SecretStorage) {}

  /** Each key, by the name of its variable. */
  async all(): Promise<Record<string, string>> {
    return JSON.parse((await this.secrets.get(SECRET)) ?? "{}");
  }

  /** Asks for a provider's key, and says whether one was given. A failure may name its variable. */
  async ask(call: Call, providerId?: string, variable?: string): Promise<boolean> {
    const provider = variable
      ? { label: providerId, description: variable }
      : await pickProvider(call, providerId);
    if (!provider) return false;
    const key = await vscode.window.showInputBox({
      title: `API key for ${provider.label}`,
      prompt: `The editor keeps it in its secret storage, and gives it to the server as ${provider.description}.`,
      password: true,
      ignoreFocusOut: true,
      validateInput: (text) =>
        /^\s*[!-~]+\s*$/.test(text) ? undefined : "Paste the key alone. It has no spaces.",
    });
    if (!key) return false;
    await this.store({ ...(await this.all()), [provider.description]: key.trim() });
    return true;
  }

  /** Asks which key to forget, and says whether one was. */
  async forget(): Promise<boolean> {
    const keys = await this.all();
    const names = Object.keys(keys);
    if (!names.length) return Boolean(void inform("The editor keeps no API key."));
    const name = await vscode.window.showQuickPick(names, {
      placeHolder: "Choose a key to forget",
    });
    if (!name) return false;
    delete keys[name];
    await this.store(keys);
    return true;
  }

  private store(keys: Record<string, string>): Thenable<void> {
    return this.secrets.store(SECRET, JSON.stringify(keys));
  }
}

/** A provider that takes a key, with its variable as the description. */
async function pickProvider(call: Call, providerId: string | undefined) {
  const { data } = await call("modelProvider/list", {});
  const choices = data.flatMap(({ id, name, settings }) => {
    const variable = settings.type === "openai" ? "OPENAI_API_KEY" : settings.auth?.envKey;
    return variable ? { id, label: plain(name), description: variable } : [];
  });
  if (!providerId)
    return vscode.window.showQuickPick(choices, { placeHolder: "Choose a provider" });
  const chosen = choices.find(({ id }) => id === providerId);
  if (chosen) return chosen;
  throw new Error(
    `The provider ${providerId} reads no key from a variable. Give its table in config.toml an ` +
      'env_key, such as "MY_API_KEY", and try again.',
  );
}
