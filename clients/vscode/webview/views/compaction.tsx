/** A compaction: what the model was left with, and the way back to before it. */

import type { Checkpoint } from "@protocol";
import { useEffect, useState } from "preact/hooks";
import { ask } from "../host";
import { Markdown } from "../text/markdown";
import { Icon, Tool } from "./buttons";
import { Fold } from "./fold";
import { tokens } from "./meter";

export function Compaction({ id, running }: { id: string; running: boolean }) {
  const [checkpoint, setCheckpoint] = useState<Checkpoint | null | undefined>(null);
  useEffect(() => {
    if (!running) void ask("checkpoint", id).then(setCheckpoint);
  }, [id, running]);
  if (running)
    return (
      <div class="note">
        <Icon name="loading" /> Compacting the context
      </div>
    );
  if (!checkpoint) return null;
  const summary = (
    <>
      <span class="subject">Context compacted</span>
      <span>
        {tokens(checkpoint.tokensBefore)} → {tokens(checkpoint.tokensAfter)} tokens
      </span>
    </>
  );
  return (
    <div class="compaction">
      <Fold kind="checkpoint" icon="fold" summary={summary} open>
        {() => <Markdown text={checkpoint.summary} />}
      </Fold>
      <Tool
        icon="history"
        label="Branch from before this"
        hint="Fork with the whole context, as it was before this summary"
        onClick={() => ask("fork", { checkpointId: id })}
      />
    </div>
  );
}
