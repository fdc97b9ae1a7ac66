/** The page that shows a prompt's tries side by side. */

import type { Comparison, Try, TryDetails } from "@protocol";
import { render } from "preact";
import {
  type FromTries,
  hasEnded,
  inOrder,
  outcomeOf,
  resultOf,
  type ToTries,
  type TRY_COMMANDS,
} from "../../src/tries/state";
import { clock } from "../state/words";
import { literal, readable } from "../text/terminal";
import { Icon, Tool } from "../views/buttons";
import { Fold } from "../views/fold";
import { cost, tokens } from "../views/meter";

declare function acquireVsCodeApi(): { postMessage(message: FromTries): void };

const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };
const FILE_HEADER = /^diff --git (?:a\/(.*) b\/\1$|(.*))\n(?:(?!@@|diff --git |Binary ).*\n)*/gm;

const api = acquireVsCodeApi();
const shown: ToTries = {};

function Page({ comparison, details }: ToTries) {
  if (!comparison) return null;
  const { prompt, check, status, warnings } = comparison;
  const tell = (type: "stop" | "openParent") => () => api.postMessage({ type });
  return (
    <>
      <header>
        <h1 title={prompt}>{prompt}</h1>
        <span class="tag" role="status">
          {outcomeOf(comparison)}
        </span>
        <nav aria-label="Tries">
          {status === "running" && <Tool icon="debug-stop" label="Stop" onClick={tell("stop")} />}
          <Tool icon="comment-discussion" label="Open the parent" onClick={tell("openParent")} />
        </nav>
      </header>
      <div class="about-tries">
        {check && (
          <div class="note">
            Check: <code>{literal(check)}</code>
          </div>
        )}
        <Warnings texts={warnings} />
      </div>
      <div class="tries">
        {inOrder(comparison).map((one) => (
          <Column key={one.threadId} one={one} all={comparison} details={details?.[one.threadId]} />
        ))}
      </div>
    </>
  );
}

interface Props {
  one: Try;
  all: Comparison;
  details?: TryDetails;
}

function Column({ one, all, details }: Props) {
  const [icon, result] = resultOf(one);
  const isWinner = one.threadId === all.winnerId;
  const edits = one.editedChecks.join(", ");
  return (
    <section class={isWinner ? "try winner" : "try"} aria-label={one.name}>
      <div class="row">
        <h2>{one.name}</h2>
        {isWinner && <span class="tag">winner</span>}
        {one.cleared && <span class="tag">cleared away</span>}
        {one.round > 1 && <span class="tag">round {one.round}</span>}
        <span class="tag">{one.model}</span>
      </div>
      <div class={`row ${{ pass: "plus", error: "bad" }[icon] ?? ""}`}>
        <Icon name={icon} /> {result}
      </div>
      <div class="row meter">
        <span class="plus">+{one.linesAdded}</span>
        <span class="minus">−{one.linesRemoved}</span>
        {one.usage && `· ${tokens(one.usage.totalTokens)} tokens${cost(one.usage)}`}
        {one.turnId && ` · ${clock(one.durationMs)}`}
      </div>
      <Buttons one={one} all={all} />
      {one.activity && <code class="why">{literal(one.activity)}</code>}
      <Warnings
        texts={[
          one.error,
          edits && `It edits the check, so it cannot win: ${edits}`,
          ...one.warnings,
        ]}
      />
      {one.recovery && <div class="note">{one.recovery}</div>}
      {details && <Details {...details} />}
    </section>
  );
}

function Buttons({ one, all }: Props) {
  const run = (command: (typeof TRY_COMMANDS)[number]) => () =>
    api.postMessage({ type: "run", command, threadId: one.threadId });
  const isWinner = one.threadId === all.winnerId;
  const isDone = hasEnded(one) && !one.cleared;
  return (
    <div class="row">
      {one.status === "waiting" && (
        <button
          class="primary"
          onClick={() => api.postMessage({ type: "answer", threadId: one.threadId })}
        >
          Answer
        </button>
      )}
      {isDone && (
        <button class={isWinner ? "primary" : "secondary"} onClick={run("merge")}>
          Merge
        </button>
      )}
      <Tool icon="comment-discussion" label="Open its chat" iconOnly onClick={run("open")} />
      {!one.cleared && <Tool icon="diff-multiple" label="Changes" onClick={run("showChanges")} />}
      {isDone && (
        <Tool icon="trash" label="Remove its files" iconOnly onClick={run("removeWorkspace")} />
      )}
    </div>
  );
}

function Details({ answer, checkOutput, diff }: TryDetails) {
  const lines = diff.replace(FILE_HEADER, "@@ $1$2\n").trimEnd().split(/\r?\n/);
  return (
    <>
      {answer && <div class="why">{answer}</div>}
      {checkOutput && (
        <Fold kind="command" icon="terminal" summary="The check's output">
          {() => (
            <div class="output" tabIndex={0}>
              <pre>{readable(checkOutput)}</pre>
            </div>
          )}
        </Fold>
      )}
      {diff && (
        <pre class="diff" tabIndex={0}>
          {lines.map((line) => (
            <div class={LINE_KINDS[line.charAt(0)]}>{literal(line)}</div>
          ))}
        </pre>
      )}
    </>
  );
}

function Warnings({ texts }: { texts: (string | null)[] }) {
  return texts.filter(Boolean).map((text) => (
    <div class="note failure">
      <Icon name="warning" /> {text}
    </div>
  ));
}

addEventListener("message", ({ data }: MessageEvent<ToTries>) => {
  render(<Page {...Object.assign(shown, data)} />, document.getElementById("chat")!);
});
api.postMessage({ type: "ready" });
