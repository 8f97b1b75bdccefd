import { useEffect, useEffectEvent } from "react";

/** Hears plain key presses, except those meant for a field or a dialog. `hear` says whether it used the key. */
export function useKeys(hear: (key: string) => boolean) {
  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const isTaken = (event.target as Element).closest("input, textarea, select, dialog");
    if (isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
    if (hear(event.key)) event.preventDefault();
  });
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}
