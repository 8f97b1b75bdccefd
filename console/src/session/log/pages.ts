import { get } from "../../api/client";
import type { Entry } from "../../api/entries";
import { Story } from "./story";

const PAGE = 5000;
const TAIL = 400;

/** The entries from one position up to another. `next_from` is set if they were too large for one reply. */
function readPage(session: string, from: number, to: number, signal: AbortSignal) {
  return get<{ data: Entry[]; next_from: number | null }>(`/sessions/${session}/log`, { from, to }, signal);
}

/** The same, a page at a time, and no further than the log goes. */
export async function* readPages(session: string, from: number, to: number, signal: AbortSignal) {
  while (from < to) {
    const { data, next_from } = await readPage(session, from, Math.min(from + PAGE, to), signal);
    yield data;
    if (next_from === null && data.length < PAGE) return;
    from += data.length;
  }
}

/** A story to read on from: an empty one, or of a long log one that skips to near its end. */
export async function openStory(session: string, length: number, signal: AbortSignal) {
  const story = new Story();
  if (length <= 2 * TAIL) return story;
  story.add((await readPage(session, 0, 1, signal)).data);
  story.skipTo(length - TAIL);
  return story;
}
