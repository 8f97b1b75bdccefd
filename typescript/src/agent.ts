/** The agent. */

import { EventEmitter, on } from "node:events";
import { resolve } from "node:path";
import { type End, type Line, Process, type Question, resultOf } from "./process.js";
import { jsonSchemaOf, parse, type Schema } from "./schema.js";
import { checkKeys, type Tool, tool } from "./tool.js";
import { type Answer, type Approval, type Event, ReinsmanError, type Rewound } from "./values.js";

export interface AgentOptions {
  /** What the model may call. These run in this process, outside the sandbox. A bare function has no parameters. */
  tools?: (Tool | (() => unknown))[];
  /** Such as `claude-sonnet-5-5` or `ollama/qwen3`. By default, the best that the environment offers. */
  model?: string;
  /** Instructions, which extend the harness's own. */
  system?: string;
  /** The configuration document, or the path of a TOML or JSON file that holds it. */
  config?: Record<string, unknown> | string;
  /** Where a new session works. By default, the current directory. */
  directory?: string;
  /** Where sessions are kept. By default, `~/.local/share/reinsman`. */
  dataDir?: string;
  /** The id of a stored session to take up. */
  session?: string;
  /** Returns `true` to allow. Anything else denies, and a string tells the model why. */
  approve?: (approval: Approval, signal: AbortSignal) => boolean | string | Promise<boolean | string>;
}

/** A PNG, JPEG, GIF or WebP image: its path, or its bytes. */
export type Image = string | Uint8Array;

export interface TurnOptions<Output> {
  images?: Image[];
  /** The schema of the answer's `output`. */
  output?: Schema<Output>;
  /** Cancels the turn. */
  signal?: AbortSignal;
}

export interface UndoOptions {
  /** Only say what would be done. */
  dryRun?: boolean;
  /** What to do about a file whose later changes cannot be merged. */
  onClash?: "refuse" | "keep_mine" | "overwrite";
}

const dropped = new FinalizationRegistry<Process>((process) => void process.close());

/** One session: a conversation with a model that works in a directory, in a sandbox. */
export class Agent {
  readonly #process: Process;
  readonly #tools: Tool[];
  readonly #approve: AgentOptions["approve"];
  readonly #turns = new Set<AbortController>();

  /** A wrong setting is thrown by the first method that is awaited. */
  constructor(options: AgentOptions = {}) {
    checkKeys(options, ["tools", "model", "system", "config", "directory", "dataDir", "session", "approve"]);
    const { tools = [], approve, dataDir, ...settings } = options;
    this.#tools = tools.map((it) => (typeof it === "function" ? tool(it) : it));
    this.#approve = approve;
    const shown = this.#tools.map(({ name, description, schema, needsApproval }) => {
      return { name, description, schema, needs_approval: needsApproval };
    });
    const flags = dataDir === undefined ? [] : [`--data-dir=${dataDir}`];
    this.#process = new Process({ ...settings, tools: shown, can_approve: Boolean(approve) }, flags);
    dropped.register(this, this.#process);
  }

  /** Sends a message, and works until the model has answered it. */
  async run<Output>(prompt: string, options: TurnOptions<Output> = {}): Promise<Answer<Output>> {
    return lastOf(this.#follow(message("run", prompt, options.images), options));
  }

  /** Finishes the last turn, whatever stopped it. A finished one gives its answer, unless that is typed. */
  async resume<Output>(options: Omit<TurnOptions<Output>, "images"> = {}): Promise<Answer<Output>> {
    checkKeys(options, ["output", "signal"]);
    return lastOf(this.#follow({ method: "resume" }, options));
  }

  /** The events of a `run`, or with no prompt of a `resume`, and last its answer. Leaving early cancels. */
  stream<Output>(prompt?: string, options: TurnOptions<Output> = {}): AsyncGenerator<Event | Answer<Output>, void> {
    const isResume = prompt === undefined && !options.images;
    const request = isResume ? { method: "resume" } : message("run", prompt ?? "", options.images);
    return this.#follow({ ...request, wants_events: true }, options);
  }

  /** Adds a message to the turn under way. With no such turn, nothing is sent and this is `false`. */
  async steer(prompt: string, options: { images?: Image[] } = {}): Promise<boolean> {
    checkKeys(options, ["images"]);
    return this.#ask(message("steer", prompt, options.images));
  }

  /** Interrupts the turn under way, any number of times. */
  cancel(): void {
    for (const turn of this.#turns) turn.abort();
  }

  /** Takes back the last turn, and what the agent did to the files in it. Everyone else's changes stay. */
  async undo(options: UndoOptions = {}): Promise<Rewound> {
    return this.#ask(takingBack("undo", options));
  }

  /** Takes back the last undo, unless a turn has followed it. */
  async redo(options: UndoOptions = {}): Promise<Rewound> {
    return this.#ask(takingBack("redo", options));
  }

  /** What the option `session` and `reinsman run --resume` take. It is stored with the first message. */
  async sessionId(): Promise<string> {
    return this.#ask({ method: "session_id" });
  }

  /** Cancels, ends the sandbox, and lets another agent take the session up. So does the end of the program. */
  async close(): Promise<void> {
    this.cancel();
    await this.#process.close();
  }

  async #ask<Result>(request: object): Promise<Result> {
    return resultOf(
      await new Promise<End>((deliver) => this.#process.request(request, (line) => deliver(line as End))),
    );
  }

  async *#follow<Output>(request: object, options: TurnOptions<Output>): AsyncGenerator<Event | Answer<Output>, void> {
    checkKeys(options, ["images", "output", "signal"]);
    const { output, signal } = options;
    signal?.throwIfAborted();
    const [inbox, turn] = [new EventEmitter(), new AbortController()];
    const lines = on(inbox, "line") as AsyncIterable<[Line]>;
    const schema = output && jsonSchemaOf(output);
    const id = this.#process.request({ ...request, schema }, (line) => inbox.emit("line", line));
    turn.signal.addEventListener("abort", () => this.#process.send({ method: "cancel", to: id }));
    signal?.addEventListener("abort", () => turn.abort(), { signal: turn.signal });
    this.#turns.add(turn);
    try {
      for await (const [line] of lines) {
        if ("event" in line) {
          yield line.event;
        } else if (!("question" in line)) {
          turn.abort();
          yield await typed(resultOf<Answer>(line), output);
          return;
        } else if (!turn.signal.aborted) {
          this.#reply(line, turn.signal).then(
            (reply) => this.#process.send({ method: "reply", to: line.question, ...reply }),
            (error) => turn.signal.aborted || inbox.emit("error", error),
          );
        }
      }
    } finally {
      turn.abort();
      this.#turns.delete(turn);
    }
  }

  async #reply(question: Question, signal: AbortSignal): Promise<{ is_ok: boolean; text: string }> {
    if ("approval" in question) {
      const verdict = await this.#approve?.(question.approval, signal);
      return { is_ok: verdict === true, text: (typeof verdict === "string" && verdict) || "no." };
    }
    try {
      const called = this.#tools.find(({ name }) => name === question.function.tool);
      const output = await called?.call(question.function.input, signal);
      return { is_ok: true, text: typeof output === "string" ? output : (JSON.stringify(output, asJson) ?? "null") };
    } catch (error) {
      return { is_ok: false, text: String(error) };
    }
  }
}

function message(method: string, prompt: string, images: Image[] = []): object {
  if (!Array.isArray(images)) throw new ReinsmanError("images: expected an array of paths or bytes");
  const named = (it: Image) =>
    typeof it === "string" ? { path: resolve(it) } : { base64: Buffer.from(it).toString("base64") };
  return { method, prompt, images: images.map(named) };
}

function takingBack(method: string, options: UndoOptions): object {
  checkKeys(options, ["dryRun", "onClash"]);
  return { method, dry_run: options.dryRun, on_clash: options.onClash };
}

async function typed<Output>(answer: Answer, schema: Schema<Output> = {}): Promise<Answer<Output>> {
  try {
    return { ...answer, output: await parse(schema, answer.output) };
  } catch (error) {
    throw new ReinsmanError(`model: no valid result: ${(error as Error).message}`, "no_result");
  }
}

async function lastOf<Output>(events: AsyncIterable<Event | Answer<Output>>): Promise<Answer<Output>> {
  for await (const event of events) if (event.type === "answer") return event;
  throw new Error("a turn ends with an answer or an error");
}

/** JSON would write these as `{}`, or refuse them. */
function asJson(_: string, value: unknown): unknown {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return typeof value === "bigint" ? String(value) : value;
}
