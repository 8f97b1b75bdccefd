// What has been typed and not sent. It outlasts navigation and a reload, and ends with the tab or at sign-out.

import { useSyncExternalStore } from "react";
import { onKeyChange } from "./key";

const PREFIX = "reinsman.draft ";
const drafts = new Map<string, unknown>();
const listeners = new Set<() => void>();

export function readDraft<T>(name: string): T | undefined {
  if (!drafts.has(name)) drafts.set(name, JSON.parse(sessionStorage.getItem(PREFIX + name) ?? "null") ?? undefined);
  return drafts.get(name) as T | undefined;
}

/** `undefined` ends the draft. Only `storable` reaches the browser's storage, so it must hold no secret. */
export function writeDraft<T>(name: string, draft: T | undefined, storable: T | null = draft ?? null) {
  drafts.set(name, draft);
  sessionStorage.removeItem(PREFIX + name);
  try {
    if (storable !== null) sessionStorage.setItem(PREFIX + name, JSON.stringify(storable));
  } catch {
    // The storage is full. The draft still outlasts navigation.
  }
  for (const listener of listeners) listener();
}

/** Like `useState`, for a draft. */
export function useDraft<T>(name: string) {
  const draft = useSyncExternalStore(subscribe, () => readDraft<T>(name));
  return [draft, (next: T | undefined) => writeDraft(name, next)] as const;
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

onKeyChange(() => {
  drafts.clear();
  for (const name of Object.keys(sessionStorage)) if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
});
