/** A message that is being written, and the input that it becomes. Both sides use this. */

import type { ImageInput, LocalImageInput, MentionInput, UserInput } from "@protocol";

export type Attachment = ImageInput | LocalImageInput | MentionInput;

export interface Draft {
  text: string;
  attachments: Attachment[];
}

export const EMPTY: Draft = { text: "", attachments: [] };
const IMAGE_FILE = /\.(png|jpe?g|gif|webp)$/i;

export function isEmpty(draft: Draft): boolean {
  return !inputOf(draft).length;
}

/** A file goes with the message only while the text still names it. */
export function inputOf({ text, attachments }: Draft): UserInput[] {
  const wanted = attachments.filter((each) => !("path" in each) || text.includes(`@${each.path}`));
  return text.trim() ? [{ type: "text", text: text.trim() }, ...wanted] : wanted;
}

/** The draft that a sent message came from. */
export function draftOf(input: UserInput[]): Draft {
  const text = input.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  const attachments = input.filter((part) => part.type !== "text" && part.type !== "skill");
  return { text, attachments };
}

/** Names a file. The model is shown an image, and is told the path of any other. */
export function mention(path: string): Draft {
  const attachment: Attachment = IMAGE_FILE.test(path)
    ? { type: "localImage", path }
    : { type: "mention", name: path, path };
  return { text: `@${path} `, attachments: [attachment] };
}

export function joined(first: Draft, second: Draft): Draft {
  const gap = first.text && second.text && !/\s$/.test(first.text) ? "\n" : "";
  const all = [...first.attachments, ...second.attachments];
  const distinct = new Map(all.map((each) => ["path" in each ? each.path : each.url, each]));
  return { text: first.text + gap + second.text, attachments: [...distinct.values()] };
}

/** What is left of a draft once `sent` has gone: all that was added meanwhile. */
export function without(now: Draft, sent: Draft): Draft {
  return {
    text: now.text.startsWith(sent.text) ? now.text.slice(sent.text.length) : now.text,
    attachments: now.attachments.filter((each) => !sent.attachments.includes(each)),
  };
}
