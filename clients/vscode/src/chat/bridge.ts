/** What the extension and a chat's page say to each other. Both sides import these types. */

import type {
  AcceptWithRule,
  ApprovalDecision,
  Checkpoint,
  FileChangeItem,
  RequestId,
  ServerNotification,
  ServerRequest,
  SortDirection,
  Thread,
  ThreadBackgroundTerminal,
  ThreadGoal,
  ThreadTokenUsage,
  ThreadTurnsListResponse,
  UserInput,
} from "@protocol";
import type { Draft } from "./message";

/** A request that waits for the user: an approval, or a form. */
export type Approval = ServerRequest<
  | "item/commandExecution/requestApproval"
  | "item/fileChange/requestApproval"
  | "item/tool/requestUserInput"
  | "mcpServer/elicitation/request"
>;

export type Answer = ApprovalDecision | AcceptWithRule | { values: Record<string, unknown> };

export type GoalChange = "set" | "pause" | "resume" | "clear";

/** A thread that the chat's model has started, or that one of those has. */
export interface SubAgent {
  id: string;
  title: string;
  isRunning: boolean;
  /** Those that its approvals may be about. */
  patches: FileChangeItem[];
}

/** With neither cut, the fork is at the thread's end. */
export interface ForkChoice {
  lastTurnId?: string;
  checkpointId?: string;
  withFiles?: boolean;
}

/** The commands of package.json that a page may run, on its own thread. */
export const PAGE_COMMANDS = [
  "rename",
  "unarchive",
  "compact",
  "repair",
  "showDiff",
  "operations",
  "rewrite",
  "try",
  "showChanges",
  "merge",
  "update",
  "openFolder",
  "removeWorkspace",
  "goOnInProject",
  "quoteSelection",
  "restartServer",
  "showLog",
  "locateServer",
] as const;
export type PageCommand = (typeof PAGE_COMMANDS)[number];

/** A button on a notice, which leads on from what the notice says. */
export type Remedy =
  | "forkAndSend"
  | Extract<
      PageCommand,
      "repair" | "unarchive" | "goOnInProject" | "restartServer" | "showLog" | "locateServer"
    >;

export interface Notice {
  text: string;
  remedies?: Remedy[];
  /** It says why a request failed, and goes when the user tries again. Others stay until dismissed. */
  isRefusal?: boolean;
}

export interface ChatState {
  /** Null until the first message is sent, and once the thread is deleted. */
  thread: Thread | null;
  title: string;
  /** Null if the parent is gone, and absent until that is known. */
  parentTitle?: string | null;
  archived: boolean;
  /** Whether this window's server has the thread. If not, a running turn is another window's. */
  loaded: boolean;
  /** Whether the chat's tab is on screen. */
  visible: boolean;
  models: string[];
  model: string | null;
  usage: ThreadTokenUsage | null;
  /** Whether the next message is sent in plan mode. */
  planning: boolean;
  goal: ThreadGoal | null;
  approvals: Approval[];
  agents: SubAgent[];
  background: ThreadBackgroundTerminal[];
  notices: Notice[];
  /** Why there is no server, for as long as there is none. */
  outage: Notice | null;
  /** Where the text that was last selected in an editor is, such as `a.py:3-9`. */
  selection: string | null;
}

/** All that a page may ask for. It cannot reach the server by itself. */
export interface Actions {
  turns(direction: SortDirection, cursor: string | null): Promise<ThreadTurnsListResponse>;
  /** Null for a compaction that failed. */
  checkpoint(id: string): Promise<Checkpoint | null>;
  /** False if the message was not taken; a notice then says why. With no input, the model goes on. */
  send(input: UserInput[]): Promise<boolean>;
  forkAndSend(input: UserInput[]): Promise<boolean>;
  stop(): Promise<boolean>;
  stopBackground(processId: string): Promise<void>;
  answer(id: RequestId, answer: Answer): void;
  choosePlanning(planning: boolean): void;
  goal(change: GoalChange): Promise<void>;
  /** Null asks the user for a name. */
  chooseModel(name: string | null): Promise<void>;
  /** Asks the user for the key of the thread's provider. True once the server has it. */
  setKey(variable: string | null): Promise<boolean>;
  fork(choice: ForkChoice): Promise<void>;
  showDiff(turnId: string): Promise<void>;
  /** True if the turn has left the conversation. */
  rewind(turnId: string): Promise<boolean>;
  run(command: PageCommand): Promise<void>;
  openParent(): Promise<void>;
  openThread(threadId: string): void;
  /** The paths, from the thread's folder, that best fit what follows an `@`. */
  findFiles(query: string): Promise<string[]>;
  /** A target is a path from the thread's folder, which may end in a line: `a.py:3`, `a.py#L3`. */
  isFile(target: string): boolean;
  openFile(target: string): Promise<void>;
  complain(text: string): void;
  dismiss(text: string): void;
}

/** How a page asks. Undefined means that it failed, which the extension then shows as a notice. */
export type Ask = <A extends keyof Actions>(
  action: A,
  ...args: Parameters<Actions[A]>
) => Promise<Awaited<ReturnType<Actions[A]>> | undefined>;

export type FromPage =
  | { type: "ready" }
  | { type: "draft"; changes: Partial<Draft> }
  | { type: "ask"; id: number; action: keyof Actions; args: unknown[] };

export type ToPage =
  | { type: "reply"; id: number; result?: unknown }
  | { type: "state"; state: ChatState }
  | { type: "event"; event: ServerNotification }
  /** The history may have `grown` unheard, was `replaced`, or its running turn was `cut` off. */
  | { type: "history"; change: "grown" | "replaced" | "cut" }
  /** More for the message that is being written. */
  | { type: "add"; draft: Draft }
  | { type: "save"; saved: Saved }
  | { type: "focus" };

/** What VS Code keeps of a page across a reload of the window. */
export interface Saved {
  threadId?: string;
  /** For a chat with no thread yet: its folder, and the key of its draft. */
  cwd?: string;
  key?: string;
  /** The text of the message, where an earlier release kept it. */
  draft?: string;
}
