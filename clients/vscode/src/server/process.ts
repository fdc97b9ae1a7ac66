/** One run of `threadfork app-server`, from the handshake to its end. */

import { spawn } from "node:child_process";
import { homedir } from "node:os";
import { version } from "../../package.json";
import { START_TIMEOUT_MS, STOP_TIMEOUT_MS } from "../limits";
import { Connection, type Listener } from "./connection";

export interface ServerProcess {
  connection: Connection;
  /** Rejects if the process ends first. */
  ready: Promise<void>;
  /** Says how it ended. By then its threads are free for another server. */
  ended: Promise<string>;
  stop(): Promise<unknown>;
}

export function launch(
  executable: string,
  args: string[],
  keys: Record<string, string>,
  listener: Listener,
  log: (text: string) => void,
): ServerProcess {
  const env = { ...process.env, ...keys };
  const child = spawn(executable, ["app-server", ...args], { cwd: homedir(), env });
  child.stderr.setEncoding("utf8").on("data", log);
  const connection = new Connection(child.stdout, child.stdin, listener);
  const ended = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.on("exit", (code, signal) => resolve(signal ?? `exit code ${code}`));
  }).finally(() => connection.close());

  async function orKill(awaited: Promise<unknown>, patienceMs: number): Promise<void> {
    const timer = setTimeout(() => child.kill("SIGKILL"), patienceMs);
    await awaited.finally(() => clearTimeout(timer));
  }

  function stop(): Promise<void> {
    child.stdin.end(); // which lets it store its running turns as interrupted
    return orKill(ended, STOP_TIMEOUT_MS);
  }

  const greeted = connection.call("initialize", {
    clientInfo: { name: "threadfork-vscode", version },
    capabilities: { forkApi: true, optOutNotificationMethods: ["turn/diff/updated"] },
  });
  const ready = orKill(greeted, START_TIMEOUT_MS);
  ready.catch(stop);
  return { connection, ready, ended, stop };
}
