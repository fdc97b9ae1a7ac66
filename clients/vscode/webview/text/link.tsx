/** A link from a model: to the web, to a file, or to nothing. */

import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ask } from "../host";
import { fileOf } from "./paths";

const WEB = /^(https?:\/\/|mailto:)/i;

export function Link({ target, children }: { target: string; children: ComponentChildren }) {
  if (WEB.test(target))
    return (
      <a href={target} title={target}>
        {children}
      </a>
    );
  const path = fileOf(target);
  return path ? <FileLink path={path}>{children}</FileLink> : <span>{children}</span>;
}

export function FileLink({ path, children }: { path: string; children: ComponentChildren }) {
  return (
    <button class="link" title={path} onClick={() => ask("openFile", path)}>
      {children}
    </button>
  );
}

/** Text that looks like a path. It becomes a link if there is such a file. */
export function MaybeFile({ path, children }: { path: string; children: ComponentChildren }) {
  const [found, setFound] = useState<string>();
  useEffect(() => void ask("isFile", path).then((is) => is && setFound(path)), [path]);
  return found === path ? <FileLink path={path}>{children}</FileLink> : <>{children}</>;
}
