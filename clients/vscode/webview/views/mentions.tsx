/** The list of files that `@` opens in a message. */

import { useEffect, useState } from "preact/hooks";
import { ask } from "../host";
import { literal } from "../text/terminal";

const STEPS: Record<string, number> = { ArrowDown: 1, ArrowUp: -1 };

/** `query` is what follows the `@` at the caret, and undefined anywhere else. */
export function useMentions(query: string | undefined, choose: (path: string) => void) {
  const [found, setFound] = useState({ query, paths: [] as string[] });
  const [active, setActive] = useState(0);
  const [dismissed, dismiss] = useState<string>();
  const isWanted = query !== undefined && query !== dismissed;
  const paths = isWanted && found.query !== undefined ? found.paths : [];

  useEffect(() => {
    let isCurrent = true;
    if (query === undefined) dismiss(undefined);
    void Promise.resolve(query === undefined ? [] : ask("findFiles", query)).then((paths = []) => {
      if (!isCurrent) return;
      setFound({ query, paths });
      setActive(0);
    });
    return () => void (isCurrent = false);
  }, [query]);

  /** Says whether the list took the key. */
  function onKey({ key, altKey, shiftKey }: KeyboardEvent): boolean {
    if (!isWanted || altKey || shiftKey) return false;
    // Until the answer comes, Enter must neither send the message nor choose from an old list.
    if (found.query !== query && (key === "Enter" || key === "Tab")) return true;
    if (!paths.length) return false;
    if (key === "Escape") dismiss(query);
    else if (key === "Enter" || key === "Tab") choose(paths[active]!);
    else if (STEPS[key]) setActive((active + STEPS[key] + paths.length) % paths.length);
    else return false;
    return true;
  }

  const list = paths.length > 0 && (
    <div id="files" class="files" role="listbox" aria-label="Files">
      {paths.map((path, index) => (
        <div
          id={`file-${index}`}
          role="option"
          aria-selected={index === active}
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => choose(path)}
        >
          {literal(path)}
        </div>
      ))}
    </div>
  );
  const aria = list ? { "aria-controls": "files", "aria-activedescendant": `file-${active}` } : {};
  return { list, aria, onKey };
}
