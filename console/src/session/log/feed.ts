// Keeps a story up with its session.
//
// Entries come only from the raw log, asked for by position, so no break in the connection can lose or double one. The
// stream says when to ask, and carries the text that the model is still writing. A long log is followed from near its
// end at once, and its history is read meanwhile.

import { useEffect, useMemo, useSyncExternalStore } from "react";
import { ApiError, get, post } from "../../api/client";
import { stopStatus } from "../status";
import { openStory, readPages } from "./pages";
import { isLeft, readQueue, type Sent, type State } from "./state";
import { Story } from "./story";
import { type Frame, listen } from "./stream";

/** The stream is silent about other threads and private entries, such as a rewind, so the log is asked this often too. */
const POLL_MS = 1000;
const IDLE_POLL_MS = 3000;
const LONGEST_RETRY_MS = 4000;

export class Feed {
  story = new Story();
  /** While `story` has skipped entries, the one that is being read to take its place. */
  history?: Story;
  /** Whether the story has reached the end of the log once. */
  isLoaded = false;
  isConnected = true;
  /** Why it has stopped for good. */
  error?: Error;
  /** Messages that are being written, by the id that each will have. */
  readonly drafts = new Map<string, { text: string; isOver: boolean }>();
  /** What was sent and is not yet in the log. */
  queued: Sent[] = [];
  state?: State;
  /** Counts the times that the transcript was told to show its end. */
  jumps = 0;
  version = 0;
  private readonly listeners = new Set<() => void>();
  private stateReadAt = Number.NEGATIVE_INFINITY;
  private isDrawDue = false;
  private isBehind = false;
  private isReadingHistory = false;
  private wake = () => {};

  constructor(readonly id: string) {}

  /** Whether the story has all of the log. */
  get isWhole() {
    return this.isLoaded && !this.story.skipped;
  }

  get isArchived() {
    return this.state?.status === "terminated";
  }

  /** Whether nothing will happen, whatever the log was waiting for. */
  get isOver() {
    return this.isArchived || (this.state !== undefined && isLeft(this.state));
  }

  get status() {
    const { questions, status, stop } = this.story;
    if (this.isArchived) return "archived";
    if (!this.isConnected) return "reconnecting";
    if (status !== "idle" && this.isOver) return "cut_off";
    if (questions.length) return "waiting_for_you";
    if (status !== "idle") return status;
    return stop?.type === "requires_action" ? "waiting_for_a_worker" : stopStatus(stop?.type);
  }

  subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  async send(event: object) {
    const { data } = await post<{ data: Sent[] }>(`/sessions/${this.id}/events`, { events: [event] });
    this.noteQueued(data);
    this.changed();
    this.refresh();
  }

  showEnd() {
    this.jumps += 1;
    this.changed();
  }

  /** After a change that the log does not tell of, such as archiving. */
  reread() {
    this.stateReadAt = Number.NEGATIVE_INFINITY;
    this.refresh();
  }

  private refresh() {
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
        timer = setTimeout(resume, hasFailed || this.story.status !== "idle" ? POLL_MS : IDLE_POLL_MS);
      });
      clearTimeout(timer);
    }
  }

  private async read(signal: AbortSignal) {
    // The state is read first and shown last, so that it is never ahead of the story.
    const state = await this.readState(signal);
    if (!this.story.end) this.story = await openStory(this.id, state.length, signal);
    const over = [...this.drafts].filter(([, draft]) => draft.isOver);
    for await (const page of readPages(this.id, this.story.end, Infinity, signal)) {
      this.story.add(page);
      this.changed();
    }
    for (const [id] of over) this.drafts.delete(id);
    this.queued = this.queued.filter(({ id }) => !this.story.entry(id));
    this.state = state;
    this.isLoaded = true;
    if (this.story.skipped && !this.isReadingHistory) void this.readHistory(signal);
  }

  private async readState(signal: AbortSignal) {
    if (this.state && performance.now() - this.stateReadAt < POLL_MS) return this.state;
    this.stateReadAt = performance.now();
    const state = await get<State>(`/sessions/${this.id}/state`, {}, signal);
    this.noteQueued(await readQueue(this.id, state, (id) => this.knows(id), signal));
    return state;
  }

  private knows(id: string) {
    return this.queued.some((it) => it.id === id) || this.story.entry(id) !== undefined;
  }

  /** A message that was sent again has the same id. */
  private noteQueued(events: Sent[]) {
    this.queued.push(...events.filter(({ id }) => !this.knows(id)));
  }

  /** After a failure, the next `read` has it go on. */
  private async readHistory(signal: AbortSignal) {
    this.isReadingHistory = true;
    this.history ??= new Story();
    const { history, story } = this;
    try {
      for await (const page of readPages(this.id, history.end, story.skipped + 1, signal)) {
        history.add(page);
        this.changed();
      }
      history.add(story.entries);
      [this.story, this.history] = [history, undefined];
    } catch (error) {
      if (!signal.aborted) this.fail(error);
    }
    this.isReadingHistory = false;
    this.changed();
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
