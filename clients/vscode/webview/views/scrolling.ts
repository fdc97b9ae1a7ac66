/** Keeps the reader's place while turns come and go above it, or follows the end. */

import { useLayoutEffect, useRef, useState } from "preact/hooks";

const NEAR_END_PX = 24;

export function useScrolling(jump: { to: "start" | "end" }, hasNewer: boolean) {
  const ref = useRef<HTMLElement>(null);
  const [atEnd, setAtEnd] = useState(true);
  const place = useRef({
    jump,
    following: true,
    unfolding: false,
    top: 0,
    anchor: null as Element | null,
    offset: 0,
  }).current;

  function remember(box: HTMLElement): void {
    const edge = box.getBoundingClientRect().top;
    const turns = [...box.querySelectorAll(".turn")];
    place.anchor = turns.find((turn) => turn.getBoundingClientRect().bottom > edge) ?? null;
    place.offset = place.anchor?.getBoundingClientRect().top ?? 0;
    place.top = box.scrollTop;
  }

  function onScroll(): void {
    const box = ref.current;
    if (!box || box.scrollTop === place.top) return;
    const isNear = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PX;
    place.following = isNear && !hasNewer;
    setAtEnd(place.following);
    remember(box);
  }

  function settle(): void {
    const box = ref.current;
    if (!box) return;
    if (place.following) box.scrollTop = box.scrollHeight;
    else if (place.anchor?.isConnected)
      box.scrollTop += place.anchor.getBoundingClientRect().top - place.offset;
    remember(box);
  }

  // The user may have scrolled since the last event, and a render may move everything.
  onScroll();

  useLayoutEffect(() => {
    if (place.jump !== jump) {
      Object.assign(place, { jump, following: jump.to === "end", anchor: null });
      ref.current?.scrollTo(0, 0);
      setAtEnd(place.following);
    }
    place.unfolding = false;
    settle();
  });

  useLayoutEffect(() => {
    const box = ref.current!;
    // The box shrinks for an approval, and its content grows when a summary arrives.
    const observer = new ResizeObserver(() => place.following && !place.unfolding && settle());
    [box, ...box.children].forEach((element) => observer.observe(element));
    return () => observer.disconnect();
  }, []);

  /** What the user opens stays where it is, until there is news to follow. */
  function onClick(event: MouseEvent): void {
    if ((event.target as Element).closest("[aria-expanded]")) place.unfolding = true;
  }

  return { atEnd, props: { ref, onScroll, onClick } };
}
