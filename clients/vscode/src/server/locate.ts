/** Finds the server's executable. */

import { accessSync, constants, existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, dirname, isAbsolute, join } from "node:path";

export function locate(setting: string): string | undefined {
  return candidates(setting).find(isExecutable);
}

/** Says where the executable was looked for, and what to do. */
export function whyMissing(setting: string): string {
  const paths = candidates(setting);
  const blocked = paths.find((path) => existsSync(path));
  const folders = paths.map((path) => dirname(path)).join(", ");
  const where = paths[1] ? `as ${basename(paths[1])} in ${folders}` : `at ${paths[0]}`;
  const fact = blocked ? `at ${blocked} is not an executable file` : `was not found ${where}`;
  return (
    `The threadfork server ${fact}. With Python 3.11 or newer, run "pipx install ." in a clone ` +
    "of its repository. If it is installed already, set its path."
  );
}

/** Never a path relative to the open folder, whose files may be anyone's. */
function candidates(setting: string): string[] {
  const name = setting.trim().replace(/^~(?=\/)/, () => homedir()) || "threadfork";
  if (isAbsolute(name)) return [name];
  // pipx and uv install to ~/.local/bin, which a desktop's PATH often lacks.
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local", "bin")];
  return [...new Set(folders)].filter((each) => isAbsolute(each)).map((each) => join(each, name));
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
