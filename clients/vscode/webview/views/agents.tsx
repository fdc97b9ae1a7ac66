/** Sub-agents in their parent's chat: the model's calls about them, and those that still run. */

import type { CollabAgentToolCallItem } from "@protocol";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { ChatState, SubAgent } from "../../src/chat/bridge";
import { ask } from "../host";
import { faultOf } from "../state/words";
import { Markdown } from "../text/markdown";
import { Icon, Tool } from "./buttons";
import { Fold } from "./fold";

const CALLS = {
  spawnAgent: "Start",
  sendInput: "Message to",
  wait: "Wait for",
  closeAgent: "Close",
};
const STATES = {
  running: "running",
  completed: "done",
  interrupted: "stopped",
  errored: "failed",
  notFound: "not found",
};

export const SubAgents = createContext<SubAgent[]>([]);

export function AgentCall({ item, running }: { item: CollabAgentToolCallItem; running: boolean }) {
  const agents = useContext(SubAgents);
  const titleOf = (id: string) => agents.find((each) => each.id === id)?.title ?? "a sub-agent";
  const names = item.receiverThreadIds.map(titleOf).join(", ") || "a sub-agent";
  const summary = (
    <>
      <span class="subject">
        {CALLS[item.tool]} {names}
      </span>
      {faultOf(item) && <span class="bad">{faultOf(item)}</span>}
    </>
  );
  return (
    <Fold kind="agent" icon={running ? "loading" : "hubot"} summary={summary} open={!!item.error}>
      {() => (
        <>
          {item.prompt && <div class="why">{item.prompt}</div>}
          {item.error && <div class="note failure why">{item.error}</div>}
          {item.receiverThreadIds.map((id) => {
            const state = item.agentsStates[id];
            return (
              <div key={id}>
                <div class="note">
                  {state?.status !== "notFound" && <AgentLink id={id} title={titleOf(id)} />}
                  {state && item.tool === "wait" && STATES[state.status]}
                </div>
                {state?.message && <Markdown text={state.message} />}
              </div>
            );
          })}
        </>
      )}
    </Fold>
  );
}

/** Sub-agents outlast their parent's turn, and so its own Stop. */
export function RunningAgents({ chat }: { chat: ChatState }) {
  const running = chat.agents.filter((each) => each.isRunning);
  if (!running.length) return null;
  const summary = `${running.length} sub-agent${running[1] ? "s" : ""} running`;
  return (
    <div class="agents">
      <Fold kind="background" icon="hubot" summary={summary}>
        {() =>
          running.map(({ id, title }) => (
            <div key={id} class="note">
              <AgentLink id={id} title={title} />
            </div>
          ))
        }
      </Fold>
      {chat.loaded && chat.thread?.status.type !== "active" && (
        <Tool icon="debug-stop" label="Stop sub-agents" onClick={() => ask("stop")} />
      )}
    </div>
  );
}

/** Names the sub-agent that an approval is for. */
export function Asker({ agent }: { agent: SubAgent }) {
  return (
    <div class="note asker">
      <Icon name="hubot" /> Asked by the sub-agent <AgentLink id={agent.id} title={agent.title} />
    </div>
  );
}

function AgentLink({ id, title }: { id: string; title: string }) {
  return (
    <button class="link" title="Open its chat" onClick={() => ask("openThread", id)}>
      {title}
    </button>
  );
}
