/** The images of a message: pasted, dropped or chosen. */

import { useRef } from "preact/hooks";
import { ATTACHED_BYTES, IMAGE_BYTES } from "../../src/limits";
import { ask } from "../host";
import type { Writing } from "../state/writing";
import { Icon, Tool } from "./buttons";

const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export async function attach(writing: Writing, files: Iterable<File>): Promise<void> {
  for (const file of [...files]) {
    const problem = problemWith(file, writing);
    const url = problem ? undefined : await dataUrl(file);
    if (url) writing.add({ text: "", attachments: [{ type: "image", url }] });
    else void ask("complain", `${file.name} is not attached: ${problem ?? "it cannot be read."}`);
  }
}

export function AttachButton({ writing }: { writing: Writing }) {
  const input = useRef<HTMLInputElement>(null);
  function take(chooser: HTMLInputElement): void {
    void attach(writing, chooser.files ?? []);
    chooser.value = "";
  }
  return (
    <>
      <input
        ref={input}
        type="file"
        accept={TYPES.join()}
        multiple
        hidden
        onChange={(event) => take(event.currentTarget)}
      />
      <Tool
        icon="file-media"
        label="Attach an image"
        iconOnly
        onClick={() => input.current?.click()}
      />
    </>
  );
}

export function Attached({ writing }: { writing: Writing }) {
  const { attachments } = writing.draft;
  const images = attachments.filter((each) => each.type === "image");
  const remove = (image: unknown) =>
    writing.edit({ attachments: attachments.filter((each) => each !== image) });
  return (
    <div class="attached" hidden={!images.length}>
      {images.map((image) => (
        <span class="thumbnail">
          <Picture url={image.url} />
          <Tool icon="close" label="Remove the image" iconOnly onClick={() => remove(image)} />
        </span>
      ))}
    </div>
  );
}

/** Only an image that the message itself holds is drawn. A chat fetches no address. */
export function Picture({ url }: { url: string }) {
  if (url.startsWith("data:image/")) return <img src={url} alt="An attached image" />;
  return (
    <div class="note">
      <Icon name="file-media" /> An image
    </div>
  );
}

function problemWith({ type, size }: File, { draft }: Writing): string | undefined {
  const mib = (bytes: number) => `${bytes / 2 ** 20} MiB`;
  const urls = draft.attachments.map((each) => ("url" in each ? each.url.length : 0));
  const held = urls.reduce((sum, length) => sum + (length * 3) / 4, 0);
  if (!TYPES.includes(type)) return "it is no PNG, JPEG, GIF or WebP. Type @ to name another file.";
  if (size > IMAGE_BYTES) return `an image may have ${mib(IMAGE_BYTES)} at most.`;
  if (held + size > ATTACHED_BYTES)
    return `a message holds ${mib(ATTACHED_BYTES)} of images at most.`;
  return undefined;
}

function dataUrl(file: File): Promise<string | undefined> {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.error ? undefined : String(reader.result));
    reader.readAsDataURL(file);
  });
}
