import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ApiError, call, get } from "../api/client";
import type { Paged } from "../api/types";

export const OUTPUTS = "/mnt/session/outputs";
const LARGEST_SHOWN = 2_000_000;

export interface FileAt {
  session: string;
  event: string;
  path: string;
}

export type FileContent = { kind: "text"; text: string } | { kind: "binary" | "large" | "absent" | "unkept" };

export function contentRoute({ session, event, path }: FileAt) {
  return [`/sessions/${session}/tree/content`, { event_id: event, path }] as const;
}

/** A file as it was at an event. While the event changes, it stays as it was. */
export function useFile(file: FileAt, enabled = true) {
  return useQuery({
    queryKey: contentRoute(file),
    queryFn: ({ signal }) => read(file, signal),
    placeholderData: keepPreviousData,
    staleTime: "static",
    gcTime: 60_000,
    enabled,
  });
}

async function read(file: FileAt, signal: AbortSignal): Promise<FileContent> {
  const [route, params] = contentRoute(file);
  const response = await call(route, { params, signal }).catch(unlessMissing);
  if (!response) return { kind: (await isListed(file, signal)) ? "unkept" : "absent" };
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
    text += piece.value;
    const kind = piece.value.includes("\0") ? "binary" : text.length > LARGEST_SHOWN && "large";
    if (kind) return reader?.cancel().then(() => ({ kind })) ?? { kind };
  }
  return { kind: "text", text };
}

/** Whether the snapshot names the path, or a folder above it, without having its content. */
async function isListed({ session, event, path }: FileAt, signal: AbortSignal): Promise<boolean> {
  const folder = path.slice(0, Math.max(path.lastIndexOf("/"), 0));
  const params = { event_id: event, path: folder };
  const listing = await get<Paged<{ path: string }>>(`/sessions/${session}/tree`, params, signal).catch(unlessMissing);
  if (listing) return listing.data.some((it) => it.path === path);
  return folder !== "" && isListed({ session, event, path: folder }, signal);
}

function unlessMissing(error: unknown): undefined {
  if (!(error instanceof ApiError && error.status === 404)) throw error;
}
