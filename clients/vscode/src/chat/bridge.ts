/** What the extension and a chat's page say to each other. Both sides import these types. */

import type {
  ApprovalDecision,
  Checkpoint,
  RequestId,
  ServerNotification,
  ServerRequest,
  SortDirection,
  Thread,
  ThreadTokenUsage,
  ThreadTurnsListResponse,
} from "@protocol";

export type Approval = ServerRequest<
  | "item/commandExecution/requestApproval"
  | "item/fileChange/requestApproval"
  | "mcpServer/elicitation/request"
>;

/** With neither cut, the fork is at the thread's end. */
export interface ForkChoice {
  lastTurnId?: string;
  checkpointId?: string;
  withFiles?: boolean;
}

export const PAGE_COMMANDS = [
  "rename",
  "unarchive",
  "compact",
  "repair",
  "showDiff",
  "operations",
  "showChanges",
  "merge",
  "update",
  "openFolder",
  "removeWorkspace",
] as const;
export type PageCommand = (typeof PAGE_COMMANDS)[number];

export interface Notice {
  text: string;
  /** Another window has the thread, so the way on is a fork. */
  offersFork?: boolean;
}

export interface ChatState {
  /** Null until the first message is sent. */
  thread: Thread | null;
  title: string;
  /** Null if the parent is gone, and absent until that is known. */
  parentTitle?: string | null;
  archived: boolean;
  /** Whether this window hears the thread's turns. If not, a running turn is another window's. */
  subscribed: boolean;
  models: string[];
  model: string | null;
  usage: ThreadTokenUsage | null;
  approvals: Approval[];
  notice: Notice | null;
}

/** All that a page may ask for. It cannot reach the server by itself. */
export interface Actions {
  ready(): void;
  turns(direction: SortDirection, cursor: string | null): Promise<ThreadTurnsListResponse>;
  /** Null for a compaction that failed. */
  checkpoint(id: string): Promise<Checkpoint | null>;
  /** False if the message was not taken; the notice then says why. */
  send(text: string): Promise<boolean>;
  forkAndSend(text: string): Promise<boolean>;
  stop(): Promise<void>;
  answer(id: RequestId, decision: ApprovalDecision): void;
  /** Null asks the user for a name. */
  chooseModel(name: string | null): Promise<void>;
  fork(choice: ForkChoice): Promise<void>;
  showDiff(turnId: string): Promise<void>;
  /** True if the turn has left the conversation. */
  rewind(turnId: string): Promise<boolean>;
  run(command: PageCommand): Promise<void>;
  openParent(): Promise<void>;
  openFile(path: string): Promise<void>;
  dismiss(): void;
}

export interface FromPage {
  id: number;
  action: keyof Actions;
  args: unknown[];
}

export type ToPage =
  | { type: "reply"; id: number; result?: unknown }
  | { type: "state"; state: ChatState }
  | { type: "event"; event: ServerNotification }
  /** The history has `grown` unheard, or was `replaced`. */
  | { type: "history"; change: "grown" | "replaced" }
  | { type: "quote"; text: string }
  | { type: "focus" };

/** What VS Code keeps of a page across a reload of the window. */
export interface Saved {
  threadId?: string;
  draft?: string;
}
