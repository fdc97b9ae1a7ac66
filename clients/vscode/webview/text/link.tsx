/** A link from a model: to the web, to a file, or to nothing. */

import type { ComponentChildren } from "preact";
import { ask } from "../host";

const WEB = /^(https?:\/\/|mailto:)/i;
const FILE = /^(?![\\/]{2}|#)[^:]+(:\d+){0,2}$/;

export function Link({ target, children }: { target: string; children: ComponentChildren }) {
  if (WEB.test(target))
    return (
      <a href={target} title={target}>
        {children}
      </a>
    );
  const path = decoded(target);
  return FILE.test(path) ? <FileLink path={path}>{children}</FileLink> : <span>{children}</span>;
}

export function FileLink({ path, children }: { path: string; children: ComponentChildren }) {
  return (
    <button class="link" title={path} onClick={() => ask("openFile", path)}>
      {children}
    </button>
  );
}

function decoded(target: string): string {
  try {
    return decodeURIComponent(target);
  } catch {
    return target;
  }
}
