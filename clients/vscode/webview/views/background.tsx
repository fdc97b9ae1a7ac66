/** The agent's commands that are still running, each with a way to stop it. */

import type { ThreadBackgroundTerminal } from "@protocol";
import { ask } from "../host";
import { script } from "../text/terminal";
import { Tool } from "./buttons";
import { Fold } from "./fold";

export function Background({ commands }: { commands: ThreadBackgroundTerminal[] }) {
  if (!commands.length) return null;
  const summary = `${commands.length} background command${commands[1] ? "s" : ""}`;
  return (
    <Fold kind="background" icon="terminal" summary={summary}>
      {() =>
        commands.map(({ processId, command }) => (
          <div key={processId} class="summary">
            <code class="subject" title={script(command)}>
              {script(command)}
            </code>
            <Tool
              icon="debug-stop"
              label="End it"
              onClick={() => ask("stopBackground", processId)}
            />
          </div>
        ))
      }
    </Fold>
  );
}
