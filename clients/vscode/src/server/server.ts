/** Keeps a server running for this window, and starts another when it dies. */

import * as vscode from "vscode";
import type { ServerNotification, ServerRequest } from "@protocol";
import { resultOf } from "../chat/approvals";
import type { Answer, Approval } from "../chat/bridge";
import { CRASH_PERIOD_MS, MOST_CRASHES, POLL_MS } from "../limits";
import type { Call } from "./connection";
import type { Keys } from "./keys";
import { locate, whyMissing } from "./locate";
import { launch, type ServerProcess } from "./process";

export type ServerState = "starting" | "running" | "missing" | "failed";

const METHOD_NOT_FOUND = -32601;

export class Server {
  private readonly states = new vscode.EventEmitter<ServerState>();
  private readonly notifications = new vscode.EventEmitter<ServerNotification>();
  private readonly approvals = new vscode.EventEmitter<Approval>();
  private process: ServerProcess | undefined;
  private stopped: Promise<unknown> = Promise.resolve();
  private crashes: number[] = [];
  private secrets: Record<string, string> = {};
  private looking: NodeJS.Timeout | undefined;

  state: ServerState = "starting";
  /** Why there is no server. */
  problem = "";
  readonly onState = this.states.event;
  readonly onNotification = this.notifications.event;
  readonly onApproval = this.approvals.event;

  constructor(
    private readonly log: vscode.OutputChannel,
    private readonly keys: Keys,
  ) {}

  /** Waits for a server that is starting. */
  readonly call: Call = async (method, params) => {
    while (this.state === "starting") await this.nextState();
    if (!this.process) throw new Error(this.problem);
    return this.process.connection.call(method, params);
  };

  answer(approval: Approval, answer: Answer): void {
    this.process?.connection.write({ id: approval.id, result: resultOf(approval, answer) });
  }

  async restart(): Promise<void> {
    this.crashes = [];
    this.enter("starting");
    await this.stop();
    this.secrets = await this.keys.all().catch((error) => {
      this.log.appendLine(`The secret storage cannot be read: ${error}`);
      return {};
    });
    if (!this.process) this.start();
  }

  stop(): Promise<unknown> {
    clearInterval(this.looking);
    this.stopped = this.process?.stop() ?? this.stopped;
    this.process = undefined;
    this.problem = "The threadfork server has stopped.";
    return this.stopped;
  }

  private start(): void {
    const settings = vscode.workspace.getConfiguration("threadfork");
    const path = settings.get("serverPath", "");
    const executable = locate(path);
    clearInterval(this.looking);
    if (!executable) {
      this.looking = setInterval(() => locate(path) && this.restart(), POLL_MS);
      return this.giveUp("missing", whyMissing(path));
    }
    this.enter("starting");
    this.log.appendLine(`Starting ${executable}`);
    const listener = {
      notified: (notification: ServerNotification) => this.notifications.fire(notification),
      asked: (request: ServerRequest) => this.asked(request),
      garbled: (line: string) => this.log.appendLine(`Unexpected output: ${line}`),
    };
    const args = settings.get<string[]>("serverArgs", []);
    const started = launch(executable, args, this.secrets, listener, (text) =>
      this.log.append(text),
    );
    this.process = started;
    started.ready.then(
      () => this.process === started && this.enter("running"),
      (error: Error) => this.log.appendLine(`No handshake: ${error.message}`),
    );
    void started.ended.then((how) => this.process === started && this.recover(how));
  }

  private recover(how: string): void {
    this.process = undefined;
    this.log.appendLine(`The server ended: ${how}`);
    const now = Date.now();
    this.crashes = [...this.crashes.filter((at) => now - at < CRASH_PERIOD_MS), now];
    if (this.crashes.length < MOST_CRASHES) return this.start();
    this.giveUp("failed", `The threadfork server keeps stopping (${how}). Its log says why.`);
  }

  private asked(request: ServerRequest): void {
    if (request.method === "item/commandExecution/requestApproval") this.approvals.fire(request);
    else if (request.method === "item/fileChange/requestApproval") this.approvals.fire(request);
    else if (request.method === "item/tool/requestUserInput") this.approvals.fire(request);
    else if (request.method === "mcpServer/elicitation/request") this.approvals.fire(request);
    else {
      const error = { code: METHOD_NOT_FOUND, message: `VS Code does not serve ${request.method}` };
      this.process?.connection.write({ id: request.id, error });
    }
  }

  private giveUp(state: ServerState, problem: string): void {
    this.problem = problem;
    this.log.appendLine(problem);
    this.enter(state);
  }

  private enter(state: ServerState): void {
    this.state = state;
    this.states.fire(state);
  }

  private nextState(): Promise<void> {
    return new Promise((resolve) => {
      const listening = this.onState(() => resolve(void listening.dispose()));
    });
  }
}
