/** Each kind of item in a turn. */

import type {
  CommandExecutionItem,
  DynamicToolCallItem,
  McpToolCallItem,
  ThreadItem,
  UserInput,
} from "@protocol";
import { OUTPUT_CHARS } from "../../src/limits";
import { faultOf, labelOf } from "../state/words";
import { FileLink } from "../text/link";
import { Markdown } from "../text/markdown";
import { literal, readable, script } from "../text/terminal";
import { AgentCall } from "./agents";
import { Picture } from "./attachments";
import { Icon } from "./buttons";
import { FileChanges } from "./changes";
import { Compaction } from "./compaction";
import { Fold } from "./fold";

export function Item({
  item,
  folders,
  live,
}: {
  item: ThreadItem;
  folders: string[];
  live: boolean;
}) {
  const running = live && !item.completedAtMs;
  switch (item.type) {
    case "userMessage":
      return <Prompt parts={item.content} waits={running} />;
    case "agentMessage":
    case "plan":
      return (
        <div class="answer">
          <Markdown text={item.text} />
        </div>
      );
    case "reasoning":
      return <Reasoning text={[...item.summary, ...item.content].join("\n\n")} running={running} />;
    case "commandExecution":
      return <Command item={item} running={running} live={live} />;
    case "fileChange":
      return <FileChanges item={item} folders={folders} />;
    case "mcpToolCall":
    case "dynamicToolCall":
      return <ToolCall item={item} running={running} />;
    case "collabAgentToolCall":
      return <AgentCall item={item} running={running} />;
    case "contextCompaction":
      return <Compaction id={item.id} running={running} />;
    case "imageView":
      return (
        <div class="note">
          <Icon name="eye" /> Looked at <FileLink path={item.path}>{item.path}</FileLink>
        </div>
      );
    case "webSearch":
      return (
        <div class="note">
          <Icon name="search" /> Searched the web for {item.query}
        </div>
      );
    case "hookPrompt":
      return (
        <div class="note">A hook says: {item.fragments.map((each) => each.text).join(" ")}</div>
      );
    case "enteredReviewMode":
      return (
        <div class="note">
          <Icon name="search" /> Review of {item.review}
        </div>
      );
    case "exitedReviewMode":
      return null; // it repeats the answer
  }
}

/** A message that is sent during a turn `waits` for the model's next step. */
function Prompt({ parts, waits }: { parts: UserInput[]; waits: boolean }) {
  return (
    <>
      <div class="prompt">{parts.map(inputPart)}</div>
      {waits && (
        <div class="note">
          <Icon name="watch" /> The model gets this at its next step
        </div>
      )}
    </>
  );
}

function inputPart(part: UserInput) {
  if (part.type === "text") return <div>{part.text}</div>;
  if (part.type === "image") return <Picture url={part.url} />;
  return (
    <FileLink path={part.path}>
      <Icon name="file" /> {"name" in part ? part.name : part.path}
    </FileLink>
  );
}

function Reasoning({ text, running }: { text: string; running: boolean }) {
  if (!text) return null;
  const gist = text.trim().split("\n", 1)[0]?.replaceAll("**", "");
  const summary = <span class="subject">{running ? "Thinking" : gist}</span>;
  return (
    <Fold kind="reasoning" icon="lightbulb" summary={summary} open={running}>
      {() => <Markdown text={text} />}
    </Fold>
  );
}

function Command({
  item,
  running,
  live,
}: {
  item: CommandExecutionItem;
  running: boolean;
  live: boolean;
}) {
  const fault = faultOf(item);
  const label = labelOf(item.commandActions);
  const isOpen = item.status === "completed" || (item.status === "inProgress" && !live);
  const inBackground = isOpen && item.exitCode == null;
  const summary = (
    <>
      {label ? (
        <span class="subject" title={script(item.command)}>
          {literal(label)}
        </span>
      ) : (
        <code class="subject">{script(item.command)}</code>
      )}
      {fault && <span class="bad">{fault}</span>}
      {inBackground && <span>went on in the background</span>}
    </>
  );
  const open = Boolean(item.aggregatedOutput) && ((live && !label) || item.source === "userShell");
  return (
    <Fold kind="command" icon={running ? "loading" : "terminal"} summary={summary} open={open}>
      {() => <Output text={item.aggregatedOutput || "(no output)"} />}
    </Fold>
  );
}

function ToolCall({
  item,
  running,
}: {
  item: McpToolCallItem | DynamicToolCallItem;
  running: boolean;
}) {
  const isMcp = item.type === "mcpToolCall";
  const parts = (isMcp ? item.result?.content : item.contentItems) ?? [];
  const results = parts.map((part) => ("text" in part ? String(part.text) : `(${part.type})`));
  const lines = [JSON.stringify(item.arguments, null, 2), ...results, isMcp && item.error?.message];
  const summary = (
    <>
      <code class="subject">
        {[isMcp ? item.server : item.namespace, item.tool].filter(Boolean).join(".")}
      </code>
      {faultOf(item) && <span class="bad">{faultOf(item)}</span>}
    </>
  );
  return (
    <Fold kind="call" icon={running ? "loading" : "tools"} summary={summary}>
      {() => <Output text={lines.filter(Boolean).join("\n\n")} />}
    </Fold>
  );
}

function Output({ text }: { text: string }) {
  const cut = text.length > OUTPUT_CHARS ? "…" : "";
  return (
    <div class="output" tabIndex={0}>
      <pre>{cut + readable(text.slice(-OUTPUT_CHARS))}</pre>
    </div>
  );
}
