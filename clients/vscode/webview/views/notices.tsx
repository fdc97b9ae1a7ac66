/** Warnings and refusals, each with the buttons that lead on from it. */

import type { ChatState, Remedy } from "../../src/chat/bridge";
import { isEmpty } from "../../src/chat/message";
import { standingNotice } from "../../src/chat/state";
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

export function Notices({ store, chat }: { store: Store; chat: ChatState }) {
  const draft = useDraft(store.writing);
  const standing = standingNotice(chat);
  // Warnings wait while an approval needs the room.
  const others = chat.notices.filter((each) => each.isRefusal || !chat.approvals[0]).toReversed();
  if (!standing && !others.length) return null;

  const follow = (remedy: Remedy) =>
    remedy === "forkAndSend" ? store.submit(remedy) : ask("run", remedy);

  return (
    <div class="notices">
      {(standing ? [standing, ...others] : others).map((notice) => (
        <div key={notice.text} class="notice" role="alert">
          <Icon name={notice.remedies?.[0] === "unarchive" ? "archive" : "warning"} />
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
