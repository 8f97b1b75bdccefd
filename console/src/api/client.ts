import { words } from "../format";
import { readDraft, writeDraft } from "./drafts";
import { signOut, storedKey } from "./key";

export type Params = Record<string, string | string[] | number | boolean | null | undefined>;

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

export const isMissing = (error: unknown) => error instanceof ApiError && error.status === 404;

type Body = string | FormData | File;

interface Options {
  method?: string;
  params?: Params;
  body?: Body;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  key?: string;
}

/** Calls a route under `/v1`, and throws unless it succeeds. */
export async function call(path: string, { method, params = {}, body, headers, signal, key }: Options = {}) {
  // An id may come from a link, and must not lead to another route.
  if (!/^[\w/]+$/.test(path)) throw new ApiError("The address does not hold a valid id.", 404);
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(given.flatMap(([name, value]) => [value].flat().map((it) => [name, String(it)])));
  const response = await fetch(`/v1${path}${query.size ? `?${query}` : ""}`, {
    method,
    signal,
    cache: "no-store",
    headers: { "x-api-key": key ?? storedKey() ?? "", ...headers },
    body,
  }).catch(() => {
    throw new ApiError("The server cannot be reached. Is reinsman serve running?", 0);
  });
  if (response.ok) return response;
  if (response.status === 401 && !key) signOut("You were signed out, since the server no longer takes your key.");
  const refusal = await response.json().catch(() => null);
  const message: string = refusal?.error?.message ?? `The server answered ${response.status}.`;
  // A first word gets its capital, unless it is a field's name.
  throw new ApiError(message.replace(/^[a-z]+ /, words), response.status);
}

export async function get<T>(path: string, params?: Params, signal?: AbortSignal): Promise<T> {
  return (await call(path, { params, signal })).json();
}

export async function post<T>(path: string, body: object = {}, params?: Params): Promise<T> {
  return write("POST", path, body instanceof FormData || body instanceof File ? body : JSON.stringify(body), params);
}

export async function remove(path: string) {
  await write("DELETE", path);
}

/**
 * A write whose reply was lost can be sent again, after a reload too, and takes effect once: the same request has
 * the same `Idempotency-Key` until a write to that object has been answered.
 */
async function write<T>(method: string, path: string, body?: Body, params?: Params): Promise<T> {
  const name = `attempt ${path.split("/", 3).join("/")}`;
  const attempt = readDraft<string>(name) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  writeDraft(name, attempt);
  const describe = (part?: string | File) => (part instanceof File ? [part.name, part.size, part.lastModified] : part);
  const content = body instanceof FormData ? [...body.values()].map(describe) : describe(body);
  const headers = {
    "idempotency-key": `${attempt}-${hash(JSON.stringify([method, path, params, content]))}`,
    ...(typeof body === "string" && { "content-type": "application/json" }),
  };
  try {
    const reply = await (await call(path, { method, params, body, headers })).json();
    writeDraft(name, undefined);
    return reply;
  } catch (error) {
    if (error instanceof ApiError && error.status) throw error;
    throw new ApiError("The server could not be reached, or its answer was lost. It is safe to try again.", 0);
  }
}

/** FNV-1a. A page that came over plain HTTP has no `crypto.subtle`. */
function hash(text: string) {
  let sum = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) sum = Math.imul(sum ^ text.charCodeAt(index), 0x01000193);
  return sum >>> 0;
}

/** Saves a reply as a file. A link could not carry the key. */
export async function download(path: string, params: Params, name: string) {
  const content = await (await call(path, { params })).blob();
  // With another type, a browser could be led to open it as a page of this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
