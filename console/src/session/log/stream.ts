import { createParser } from "eventsource-parser";
import { call } from "../../api/client";

export type Frame =
  | { type: "event_start"; event: { id: string } }
  | { type: "event_delta"; event_id: string; delta: { content: { text: string } } }
  | { type: "span.model_request_end" | "session.deleted" };

/** Three of the server's heartbeats. */
const SILENCE_MS = 30_000;

/** Reads a session's stream until it ends, goes silent or is hidden. `EventSource` could not send the key. */
export async function listen(id: string, signal: AbortSignal, onOpen: () => void, onFrame: (frame: Frame) => void) {
  const hangUp = new AbortController();
  const end = () => hangUp.abort();
  let watchdog = setTimeout(end, SILENCE_MS);
  // A browser has six connections to a server for all its tabs, so a hidden one gives its own back.
  document.addEventListener("visibilitychange", () => document.hidden && end(), { signal: hangUp.signal });
  try {
    const response = await call(`/sessions/${id}/events/stream`, {
      params: { "event_deltas[]": "agent.message" },
      signal: AbortSignal.any([signal, hangUp.signal]),
    });
    onOpen();
    const parser = createParser({ onEvent: ({ data }) => onFrame(JSON.parse(data)) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
      clearTimeout(watchdog);
      watchdog = setTimeout(end, SILENCE_MS);
      parser.feed(chunk.value);
    }
  } finally {
    clearTimeout(watchdog);
    end();
  }
}
