/** Warnings and refusals, each with the buttons that lead on from it. */

import type { ChatState, Notice, Remedy } from "../../src/chat/bridge";
import { isEmpty } from "../../src/chat/message";
import { FILES_GONE } from "../../src/chat/state";
import { workspaceIn } from "../../src/workspaces/workspace";
import { ask } from "../host";
import type { Store } from "../state/store";
import { Icon, Tool } from "./buttons";
import { useDraft } from "./composer";

const LABELS: Record<Remedy, string> = {
  forkAndSend: "Fork and send",
  repair: "Accept the loss",
  goOnInProject: "Go on in the project",
  unarchive: "Unarchive",
  restartServer: "Restart the server",
  showLog: "Show the log",
  locateServer: "Set its path",
};

const ARCHIVED: Notice = { text: "This thread is archived.", remedies: ["unarchive"] };

export function Notices({ store, chat }: { store: Store; chat: ChatState }) {
  const draft = useDraft(store.writing);
  const files = chat.thread && workspaceIn(chat.thread)?.status;
  // This one lasts as long as its cause, and so cannot be dismissed.
  const standing =
    chat.outage ?? (chat.archived ? ARCHIVED : files && files !== "active" ? FILES_GONE : null);
  // Warnings wait while an approval needs the room.
  const others = chat.notices
    .filter(({ text, isRefusal }) => text !== standing?.text && (isRefusal || !chat.approvals[0]))
    .toReversed();
  if (!standing && !others.length) return null;

  const follow = (remedy: Remedy) =>
    remedy === "forkAndSend" ? store.submit(remedy) : ask("run", remedy);

  return (
    <div class="notices">
      {(standing ? [standing, ...others] : others).map((notice) => (
        <div key={notice.text} class="notice" role="alert">
          <Icon name={notice === ARCHIVED ? "archive" : "warning"} />
          <p>{notice.text}</p>
          {notice.remedies?.map((remedy, index) => (
            <button class={index ? "secondary" : "primary"} onClick={() => follow(remedy)}>
              {remedy === "forkAndSend" && isEmpty(draft) ? "Fork" : LABELS[remedy]}
            </button>
          ))}
          {notice !== standing && (
            <Tool
              icon="close"
              label="Dismiss"
              iconOnly
              onClick={() => ask("dismiss", notice.text)}
            />
          )}
        </div>
      ))}
    </div>
  );
}
