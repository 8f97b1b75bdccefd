import { useLayoutEffect, useRef } from "react";
import { useLocation, useSearch } from "wouter";

/** By address: how far the page was scrolled, and the link by which it was left. */
const places = new Map<string, { top: number; link?: string | null }>();

/** Brings a long page back as it was left. It must be drawn at once, from what was read before. */
export function useKeptPlace() {
  const here = `${useLocation()[0]}?${useSearch()}`;
  const address = useRef(here);
  useLayoutEffect(() => {
    address.current = here;
  });
  useLayoutEffect(() => {
    const main = document.querySelector("main") as HTMLElement;
    const { top = 0, link } = places.get(address.current) ?? {};
    if (link) main.querySelector<HTMLElement>(`a[href="${CSS.escape(link)}"]`)?.focus({ preventScroll: true });
    main.scrollTop = top;
    return () => {
      places.set(address.current, { top: main.scrollTop, link: document.activeElement?.getAttribute("href") });
    };
  }, []);
}
