import { useSearchParams } from "wouter";

export interface Selection {
  /** The id of the entry that is open in the inspector. */
  event: string | null;
  select: (event: string | null) => void;
}

/** It is in the address, so a link can name an event. */
export function useSelection(): Selection {
  const [search, setSearch] = useSearchParams();
  const select = (event: string | null) => {
    const next = new URLSearchParams(search);
    if (event) next.set("event", event);
    else next.delete("event");
    setSearch(next, { replace: true });
  };
  return { event: search.get("event"), select };
}
