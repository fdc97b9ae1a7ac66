/** One turn, with the ways to fork at it, to see its changes and to take it back. */

import type { Turn } from "@protocol";
import { ask } from "../host";
import { endOf } from "../state/words";
import { CopyButton, Icon, Tool } from "./buttons";
import { Item } from "./items";
import { cost, tokens } from "./meter";

interface Props {
  turn: Turn;
  folders: string[];
  inherited: boolean;
  /** A turn that another server is running reads as interrupted until it ends. */
  elsewhere: boolean;
  onRewind(): void;
  /** Only the thread's last turn can be tried again. */
  onRetry?(): void;
}

export function TurnView({ turn, folders, inherited, elsewhere, onRewind, onRetry }: Props) {
  const live = turn.status === "inProgress";
  const answer = turn.items.findLast((item) => item.type === "agentMessage")?.text;
  const fork = (withFiles: boolean) => ask("fork", { lastTurnId: turn.id, withFiles });
  return (
    <article class={inherited ? "turn inherited" : "turn"} data-turn={turn.id} tabIndex={-1}>
      {turn.items.map((item) => (
        <Item key={item.id} item={item} folders={folders} live={live} />
      ))}
      {!elsewhere && <Ending turn={turn} onRetry={onRetry} />}
      <footer hidden={live && !turn.items.length}>
        <Tool
          icon="repo-forked"
          label="Fork here"
          hint="Go on from this turn in a new thread"
          onClick={() => fork(false)}
        />
        <Tool
          icon="git-branch"
          label="Fork here with files"
          hint="Go on from this turn in a new thread, with its own copy of the files as they were then"
          onClick={() => fork(true)}
        />
        {!live && !elsewhere && (
          <>
            <Tool
              icon="diff"
              label="Diff"
              hint="Show what this turn changed in the files"
              onClick={() => ask("showDiff", turn.id)}
            />
            <Tool
              icon="discard"
              label="Rewind"
              hint="Take the files, the conversation or both back to before this turn"
              onClick={onRewind}
            />
          </>
        )}
        {answer && <CopyButton text={answer} label="Copy answer" />}
        {turn.usage && (
          <span class="meter" title="What this turn has used">
            {tokens(turn.usage.totalTokens)} tokens{cost(turn.usage)}
          </span>
        )}
        {inherited && <span class="tag">inherited</span>}
      </footer>
    </article>
  );
}

/** Why the turn has no proper end, and the ways on from a failure. */
function Ending({ turn, onRetry }: Pick<Props, "turn" | "onRetry">) {
  const end = endOf(turn);
  if (!end) return null;
  if (!end.failure) {
    return (
      <div class="note">
        <Icon name="debug-stop" /> {end.text}
      </div>
    );
  }
  const variable = turn.error?.missingEnvVar ?? null;
  const needsKey = turn.error?.codexErrorInfo === "unauthorized";
  const setKey = async () => (await ask("setKey", variable)) && onRetry?.();
  return (
    <>
      <div class="note failure" role="alert">
        <Icon name="error" /> {variable ? `The provider needs an API key (${variable}).` : end.text}
      </div>
      {onRetry && (
        <div class="choices">
          {needsKey && (
            <button class="primary" onClick={setKey}>
              Enter the key
            </button>
          )}
          <button class="secondary" onClick={onRetry}>
            Retry
          </button>
        </div>
      )}
    </>
  );
}
