/** One turn, with the ways to fork at it, to see its changes and to take it back. */

import type { Turn } from "@protocol";
import { ask } from "../host";
import { CopyButton, Icon, Tool } from "./buttons";
import { Item } from "./items";
import { cost, tokens } from "./meter";

interface Props {
  turn: Turn;
  cwd: string;
  inherited: boolean;
  /** A turn that another server is running reads as interrupted until it ends. */
  elsewhere: boolean;
  onRewind(): void;
}

export function TurnView({ turn, cwd, inherited, elsewhere, onRewind }: Props) {
  const live = turn.status === "inProgress";
  const answer = turn.items.findLast((item) => item.type === "agentMessage")?.text;
  const fork = (withFiles: boolean) => ask("fork", { lastTurnId: turn.id, withFiles });
  return (
    <article class={inherited ? "turn inherited" : "turn"} data-turn={turn.id} tabIndex={-1}>
      {turn.items.map((item) => (
        <Item key={item.id} item={item} cwd={cwd} live={live} />
      ))}
      {turn.error && (
        <div class="note failure" role="alert">
          <Icon name="error" /> {turn.error.message}
        </div>
      )}
      {turn.status === "interrupted" && !elsewhere && (
        <div class="note">
          <Icon name="debug-stop" /> Stopped
        </div>
      )}
      <footer>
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
