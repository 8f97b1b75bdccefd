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

export function signOut() {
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

// Another tab signed in or out.
addEventListener("storage", (event) => event.key === NAME && notify());
