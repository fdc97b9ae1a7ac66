/** Finds the server's executable. */

import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";

/** Never a path relative to the open folder, whose files may be anyone's. */
export function locate(setting: string): string | undefined {
  const name = setting.trim().replace(/^~(?=\/)/, () => homedir()) || "threadfork";
  if (isAbsolute(name)) return isExecutable(name) ? name : undefined;
  // pipx and uv install to ~/.local/bin, which a desktop's PATH often lacks.
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local", "bin")];
  return folders
    .filter((folder) => isAbsolute(folder))
    .map((folder) => join(folder, name))
    .find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
