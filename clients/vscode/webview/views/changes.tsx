/** The files that a patch changes. */

import type { FileChangeItem, FileUpdateChange } from "@protocol";
import { useMemo } from "preact/hooks";
import { DIFF_LINES } from "../../src/limits";
import { faultOf } from "../state/words";
import { FileLink } from "../text/link";
import { pathFrom } from "../text/paths";
import { literal } from "../text/terminal";
import { Icon } from "./buttons";
import { Fold } from "./fold";

const SHORT_DIFF_LINES = 16;
const MARKS = { add: "+", delete: "-", update: "" };
const ICONS = { add: "diff-added", delete: "diff-removed", update: "edit" };
const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

interface Props {
  item: FileChangeItem;
  /** Paths are shown, and opened, from the first of these that holds them. */
  folders: string[];
  open?: boolean;
}

export function FileChanges(props: Props) {
  return (
    <>
      {props.item.changes.map((change) => (
        <FileChange {...props} change={change} />
      ))}
      {props.item.error && !props.item.interruption && (
        <div class="note failure">
          <Icon name="error" /> <span class="why">{props.item.error}</span>
        </div>
      )}
    </>
  );
}

function FileChange({ item, folders, open, change }: Props & { change: FileUpdateChange }) {
  const { type, move_path: movedTo } = change.kind;
  // The diff of a file that is added or deleted is its bare text.
  const lines = useMemo(
    () =>
      change.diff
        .replace(/\r?\n$/, "")
        .split(/\r?\n/)
        .map((line) => MARKS[type] + line),
    [change],
  );
  const count = (mark: string) => lines.filter((line) => line.startsWith(mark)).length;
  const short = (path: string) => literal(pathFrom(folders, path));
  const fault = faultOf(item);
  const summary = (
    <>
      <span class="subject">
        {short(change.path)}
        {movedTo && ` → ${short(movedTo)}`}
      </span>
      <span class="plus">+{count("+")}</span>
      <span class="minus">−{count("-")}</span>
      {fault && <span class="bad">{fault}</span>}
    </>
  );
  const isShort = item.status === "completed" && lines.length <= SHORT_DIFF_LINES;
  const shown = open ? lines : lines.slice(0, DIFF_LINES);
  return (
    <Fold kind="change" icon={ICONS[type]} summary={summary} open={open ?? isShort}>
      {() => (
        <>
          <pre class="diff" tabIndex={0}>
            {shown.map((line) => (
              <div class={LINE_KINDS[line.charAt(0)]}>{literal(line)}</div>
            ))}
            {lines.length > shown.length && (
              <div class="hunk">… {lines.length - shown.length} more lines</div>
            )}
          </pre>
          {item.status === "completed" && type !== "delete" && (
            <span class="corner">
              <FileLink path={pathFrom(folders, movedTo ?? change.path)}>Open</FileLink>
            </span>
          )}
        </>
      )}
    </Fold>
  );
}
