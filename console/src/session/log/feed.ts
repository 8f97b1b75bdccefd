// Keeps a story up with its session.
//
// Entries come only from the raw log, asked for by position, so no break in the connection can lose or double one. The
// stream says when to ask, and carries the text that the model is still writing.

import { useEffect, useMemo, useSyncExternalStore } from "react";
import { ApiError, post } from "../../api/client";
import type { Block } from "../../api/entries";
import { readPage } from "./pages";
import { Story } from "./story";
import { type Frame, listen } from "./stream";

const PAGE = 5000;
/** The stream is silent about other threads and private entries, so a running session is asked this often too. */
const POLL_MS = 1000;
const LONGEST_RETRY_MS = 4000;

interface Sent {
  id: string;
  type: string;
  content?: Block[];
}

export class Feed {
  readonly story = new Story();
  /** Whether the story has reached the end of the log once. */
  isLoaded = false;
  isConnected = true;
  /** Why it has stopped for good. */
  error?: Error;
  /** Messages that are being written, by the id that each will have. */
  readonly drafts = new Map<string, { text: string; isOver: boolean }>();
  /** What was sent from here and is not yet in the log. */
  queued: Sent[] = [];
  version = 0;
  private readonly listeners = new Set<() => void>();
  private isDrawDue = false;
  private isBehind = false;
  private wake = () => {};

  constructor(readonly id: string) {}

  subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  async send(event: object) {
    const { data } = await post<{ data: Sent[] }>(`/sessions/${this.id}/events`, { events: [event] });
    this.queued.push(...data);
    this.changed();
    this.refresh();
  }

  refresh() {
    this.isBehind = true;
    this.wake();
  }

  follow(signal: AbortSignal) {
    void this.keepListening(signal);
    void this.keepReading(signal);
  }

  private async keepListening(signal: AbortSignal) {
    for (let wait = 250; !signal.aborted && !this.error; wait = Math.min(wait * 2, LONGEST_RETRY_MS)) {
      const onOpen = () => {
        wait = 250;
        this.isConnected = true;
        this.refresh();
      };
      await listen(this.id, signal, onOpen, (frame) => this.hear(frame)).catch((error) => this.fail(error));
      if (signal.aborted) return;
      // The rest of a draft will not come.
      this.drafts.clear();
      this.isConnected = document.hidden;
      this.changed();
      await new Promise((resume) => {
        if (document.hidden) document.addEventListener("visibilitychange", resume, { once: true });
        else setTimeout(resume, wait);
      });
    }
  }

  private hear(frame: Frame) {
    if (frame.type === "event_start") this.drafts.set(frame.event.id, { text: "", isOver: false });
    else if (frame.type === "event_delta") {
      const draft = this.drafts.get(frame.event_id);
      if (draft) draft.text += frame.delta.content.text;
    } else {
      if (frame.type === "span.model_request_end") for (const draft of this.drafts.values()) draft.isOver = true;
      if (frame.type === "session.deleted") this.error = new ApiError("This session has been deleted.", 404);
      this.refresh();
    }
    this.changed();
  }

  private async keepReading(signal: AbortSignal) {
    while (!signal.aborted && !this.error) {
      this.isBehind = false;
      const hasFailed = await this.read(signal).catch((error) => this.fail(error));
      if (signal.aborted) return;
      this.changed();
      if (this.isBehind && !hasFailed) continue;
      let timer: number | undefined;
      await new Promise<void>((resume) => {
        this.wake = resume;
        if (hasFailed || this.story.status !== "idle") timer = setTimeout(resume, POLL_MS);
      });
      clearTimeout(timer);
    }
  }

  private async read(signal: AbortSignal) {
    const { story } = this;
    const over = [...this.drafts].filter(([, draft]) => draft.isOver);
    for (let hasMore = true; hasMore; ) {
      const from = story.entries.length;
      const page = await readPage(this.id, from, from + PAGE, signal);
      for (const entry of page.data) if (entry.position === story.entries.length) story.apply(entry);
      hasMore = page.next_from !== null || page.data.length === PAGE;
      this.changed();
    }
    for (const [id] of over) this.drafts.delete(id);
    this.queued = this.queued.filter(({ id }) => !story.entry(id));
    this.isLoaded = true;
  }

  private fail(error: unknown) {
    if (error instanceof ApiError && !error.mayPass) this.error ??= error;
    return true;
  }

  /** However fast things come, the page is drawn once a frame. */
  private changed() {
    if (this.isDrawDue) return;
    this.isDrawDue = true;
    requestAnimationFrame(() => {
      this.isDrawDue = false;
      this.version += 1;
      for (const listener of this.listeners) listener();
    });
  }
}

/** Draws the component again whenever the feed changes. */
export function useFeed(id: string) {
  const feed = useMemo(() => new Feed(id), [id]);
  useEffect(() => {
    const leaving = new AbortController();
    feed.follow(leaving.signal);
    return () => leaving.abort();
  }, [feed]);
  useSyncExternalStore(feed.subscribe, () => feed.version);
  return feed;
}
