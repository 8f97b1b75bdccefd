import { words } from "../format";
import { signOut, storedKey } from "./key";

export type Params = Record<string, string | number | boolean | null | undefined>;

export class ApiError extends Error {
  constructor(
    message: string,
    /** 0 if no answer came. */
    readonly status: number,
  ) {
    super(message);
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

interface Options {
  method?: string;
  params?: Params;
  body?: unknown;
  signal?: AbortSignal;
  key?: string;
}

/** Calls a route under `/v1`, and throws unless it succeeds. */
export async function call(path: string, { method, params = {}, body, signal, key }: Options = {}) {
  // An id may come from a link, and must not lead to another route.
  if (!/^[\w/]+$/.test(path)) throw new ApiError("The address does not hold a valid id.", 404);
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const response = await fetch(`/v1${path}${query.size ? `?${query}` : ""}`, {
    method,
    signal,
    cache: "no-store",
    headers: { "x-api-key": key ?? storedKey() ?? "", "content-type": "application/json" },
    body: body === undefined ? undefined : JSON.stringify(body),
  }).catch(() => {
    throw new ApiError("The server cannot be reached. Is reinsman serve running?", 0);
  });
  if (response.ok) return response;
  if (response.status === 401 && !key) signOut();
  const refusal = await response.json().catch(() => null);
  const message: string = refusal?.error?.message ?? `The server answered ${response.status}.`;
  // A first word gets its capital, unless it is a field's name.
  throw new ApiError(message.replace(/^[a-z]+ /, words), response.status);
}

export async function get<T>(path: string, params?: Params, signal?: AbortSignal): Promise<T> {
  return (await call(path, { params, signal })).json();
}

export async function post<T>(path: string, body: unknown = {}): Promise<T> {
  return (await call(path, { method: "POST", body })).json();
}

export async function remove(path: string) {
  await call(path, { method: "DELETE" });
}

/** Saves a reply as a file. A link could not carry the key. */
export async function download(path: string, params: Params, name: string) {
  const content = await (await call(path, { params })).blob();
  // With another type, a browser could be led to open it as a page of this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
