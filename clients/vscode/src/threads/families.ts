/** Arranges threads as trees of forks. */

import type { Entry } from "./listing";

export interface Member extends Entry {
  parent?: Member;
  forks: Member[];
}

export interface Families {
  members: Map<string, Member>;
  /** The roots, the most recently used family first. */
  current: Member[];
  /** The roots of the families in which every thread is archived. */
  archived: Member[];
}

export function arrange(entries: Entry[]): Families {
  const byAge = entries.toSorted(
    (a, b) => a.thread.createdAt - b.thread.createdAt || a.thread.id.localeCompare(b.thread.id),
  );
  const members = new Map<string, Member>(byAge.map((e) => [e.thread.id, { ...e, forks: [] }]));
  const roots: Member[] = [];
  for (const member of members.values()) {
    member.parent = members.get(member.parentId ?? "");
    (member.parent?.forks ?? roots).push(member);
  }
  const families = roots.reverse().map((root) => {
    const all = [root];
    for (const member of all) all.push(...member.forks);
    const usedAt = all.reduce((last, member) => Math.max(last, member.thread.updatedAt), 0);
    return { root, usedAt, archived: all.every((member) => member.archived) };
  });
  families.sort((a, b) => b.usedAt - a.usedAt);
  return {
    members,
    current: families.filter((family) => !family.archived).map((family) => family.root),
    archived: families.filter((family) => family.archived).map((family) => family.root),
  };
}
