import { get } from "../../api/client";
import type { Block } from "../../api/entries";
import type { Paged } from "../../api/types";

/** What the server knows of a session, and its log does not say. */
export interface State {
  definition: {
    place: { directory?: string; directory_copy?: string };
    resources: { type: string }[];
    metadata?: { eval_id?: string };
  };
  status: string;
  queued: { id: string; type: string }[];
  length: number;
  /** Whether some process would act on an input. */
  live: boolean;
}

export interface Sent {
  id: string;
  type: string;
  content?: Block[];
}

export const directoryOf = ({ definition: { place } }: State) => place.directory ?? place.directory_copy;

/** Whether it works in a directory, and the process that did so is gone. */
export const isLeft = (state: State) => !state.live && directoryOf(state) !== undefined;

/** The messages that wait in the queue and are not `known`, whoever sent them. */
export async function readQueue(session: string, state: State, known: (id: string) => boolean, signal: AbortSignal) {
  const waiting = state.queued.filter((it) => it.type === "user.message");
  const wanted = waiting.filter((it) => !known(it.id));
  if (!wanted.length) return [];
  const params = { "types[]": "user.message", order: "desc", limit: waiting.length };
  const { data } = await get<Paged<Sent>>(`/sessions/${session}/events`, params, signal);
  return wanted.flatMap(({ id }) => data.find((it) => it.id === id) ?? []);
}
