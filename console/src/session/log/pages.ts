import { get } from "../../api/client";
import type { Entry } from "../../api/entries";
import { Story } from "./story";

const TAIL = 200;

/** The entries from one position up to another. `next_from` is set if they were too large for one reply. */
export function readPage(session: string, from: number, to: number, signal: AbortSignal) {
  return get<{ data: Entry[]; next_from: number | null }>(`/sessions/${session}/log`, { from, to }, signal);
}

/** A story of only the last entries, or null if the log is short. The API gives no length, so it is searched for. */
export async function readTail(session: string, signal: AbortSignal) {
  const entryAt = async (position: number) => (await readPage(session, position, position + 1, signal)).data[0];
  let [inside, outside] = [0, 2 * TAIL];
  while (await entryAt(outside)) [inside, outside] = [outside, 4 * outside];
  if (!inside) return null;
  while (outside - inside > TAIL) {
    const middle = Math.floor((inside + outside) / 2);
    if (await entryAt(middle)) inside = middle;
    else outside = middle;
  }
  const [first, tail] = await Promise.all([entryAt(0), readPage(session, inside - TAIL, outside, signal)]);
  if (!first || tail.next_from !== null) return null;
  const story = new Story();
  for (const entry of [first, ...tail.data]) story.apply(entry);
  return story;
}
