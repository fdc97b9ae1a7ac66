/** The thread's name, whether it is unconfined, and what can be done with it and its files. */

import type { ChatState, PageCommand } from "../../src/chat/bridge";
import { filesTag, workspaceIn } from "../../src/workspaces/workspace";
import { ask } from "../host";
import { Icon, Tool } from "./buttons";

export function Header({ chat }: { chat: ChatState }) {
  if (!chat.thread) return null;
  const workspace = workspaceIn(chat.thread);
  const tool = (command: PageCommand, icon: string, label: string, iconOnly = false) => (
    <Tool icon={icon} label={label} iconOnly={iconOnly} onClick={() => ask("run", command)} />
  );
  return (
    <header>
      <h1 title={chat.thread.name ?? chat.thread.preview}>{chat.title}</h1>
      {chat.thread.unconfined && (
        <span
          class="tag unconfined"
          title="Its commands can read, change and send all that you can."
        >
          <Icon name="warning" /> no sandbox
        </span>
      )}
      {workspace && (
        <span class="tag" title={workspace.path}>
          {filesTag(chat.thread)}
        </span>
      )}
      <nav aria-label="Thread">
        {workspace?.status === "active" && (
          <>
            {tool("showChanges", "diff-multiple", "Changes")}
            {tool("merge", "git-merge", "Merge back")}
            {tool("update", "repo-pull", "Update from source", true)}
            {tool("openFolder", "folder-opened", "Open its folder", true)}
            {chat.thread.workspaceFork &&
              tool("removeWorkspace", "trash", "Remove its files", true)}
          </>
        )}
        {workspace?.status !== "active" &&
          (chat.thread.forkedFromId || chat.thread.parentThreadId) &&
          tool("merge", "git-merge", "Merge back")}
        {tool("try", "beaker", "Try in several forks", true)}
        {tool("rewrite", "list-selection", "Rewrite history", true)}
        {tool("showDiff", "diff", "Diff of all turns", true)}
        {tool("operations", "history", "Undo or redo", true)}
        {tool("rename", "edit", "Rename", true)}
      </nav>
    </header>
  );
}
