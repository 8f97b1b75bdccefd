// The API key. It is never a cookie, so a browser attaches it to no request that another site makes.

import { useSyncExternalStore } from "react";

const NAME = "reinsman.key";
const listeners = new Set<() => void>();

export function storedKey(): string | null {
  return sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);
}

export function signIn(key: string, remember: boolean) {
  (remember ? localStorage : sessionStorage).setItem(NAME, key);
  notify();
}

/** Why the last sign-out happened, unless the user asked for it. */
export let signOutReason: string | undefined;

export function signOut(reason?: string) {
  // A request that was under way when the user signed out is refused too.
  if (!storedKey()) return;
  signOutReason = reason;
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
  notify();
}

export function onKeyChange(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function useKey() {
  return useSyncExternalStore(onKeyChange, storedKey);
}

function notify() {
  for (const listener of listeners) listener();
}

// Another tab signed in or out, and this one has no key of its own.
addEventListener("storage", (event) => event.key === NAME && !sessionStorage.getItem(NAME) && notify());
