// The link of `reinsman console`, whose token is good for a key once.

import { call } from "../api/client";
import { signIn } from "../api/key";

/** Why the link in the address let no one in. */
export let linkError: Error | undefined;

export async function followLink() {
  const token = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    const reply = await call("/console/sign_in", { method: "POST", key: token });
    signIn((await reply.json()).key, false);
  } catch (error) {
    linkError = error as Error;
  }
}

// A link that is pasted into an open tab loads no page.
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());
