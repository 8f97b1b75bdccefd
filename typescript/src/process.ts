/** The binary, and the lines that go to and from it. Its `stdio.rs` describes them. */

import { type ChildProcessByStdio, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { type Approval, type ErrorKind, type Event, ReinsmanError } from "./values.js";

type Failure = { kind: ErrorKind; message: string };
export type Question = { question: number } & ({ function: { tool: string; input: unknown } } | { approval: Approval });
export type End = { result: unknown } | { error: Failure };
export type Line = { event: Event } | Question | End;

const MILLISECONDS_TO_CLOSE = 15_000;

/** A program that has nothing left to do waits for these to close, so that the next one finds their sessions free. */
const running = new Set<Process>();
process.on("beforeExit", () => {
  for (const it of running) void it.close();
});

/** It keeps the program alive only while a request waits. */
export class Process {
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #waiting = new Map<number, (line: Line) => void>();
  readonly #ended: Promise<void>;
  #lastId = 0;
  #failure: Failure | undefined;

  constructor(settings: object, flags: string[]) {
    const [program, first] = [binary(), encode(settings)];
    // In a session of its own, Ctrl-C reaches this program alone.
    this.#child = spawn(program, ["stdio", ...flags], { stdio: ["pipe", "pipe", "inherit"], detached: true });
    running.add(this);
    this.#child.on("error", (error) => {
      this.#failure ??= { kind: "process", message: `cannot start ${program}: ${error.message}` };
    });
    // A broken pipe is reported as the end of the process.
    this.#child.stdin.on("error", () => {});
    createInterface({ input: this.#child.stdout }).on("line", (text) => this.#deliver(text));
    this.#ended = new Promise((resolve) => {
      this.#child.on("close", (status, signal) => {
        this.#failure ??= { kind: "process", message: `${program} ended with status ${status ?? signal}` };
        running.delete(this);
        for (const deliver of this.#waiting.values()) deliver({ error: this.#failure });
        this.#waiting.clear();
        resolve();
      });
    });
    this.#child.stdin.write(first);
    this.#hold(false);
  }

  send(message: object): void {
    this.#child.stdin.write(encode(message));
  }

  /** `deliver` is given each line about it, up to one with a `result` or an `error`. */
  request(message: object, deliver: (line: Line) => void): number {
    if (this.#failure) resultOf({ error: this.#failure });
    const id = ++this.#lastId;
    this.send({ ...message, id });
    this.#waiting.set(id, deliver);
    this.#hold(true);
    return id;
  }

  async close(): Promise<void> {
    this.#failure ??= { kind: "session", message: "the agent is closed" };
    this.send({ method: "close" });
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), MILLISECONDS_TO_CLOSE);
    await this.#ended;
    clearTimeout(timer);
  }

  #deliver(text: string): void {
    let line: (Line & { id: number }) | { id?: undefined; error: Failure };
    try {
      line = JSON.parse(text);
    } catch {
      // It died in the middle of a line, or is some other program.
      this.#child.kill("SIGKILL");
      return;
    }
    if (line.id === undefined) {
      this.#failure = line.error;
      return;
    }
    const deliver = this.#waiting.get(line.id);
    if ("result" in line || "error" in line) this.#waiting.delete(line.id);
    this.#hold(this.#waiting.size > 0);
    deliver?.(line);
  }

  #hold(isNeeded: boolean): void {
    for (const it of [this.#child, this.#child.stdin as Socket, this.#child.stdout as Socket]) {
      it[isNeeded ? "ref" : "unref"]();
    }
  }
}

export function resultOf<Result>(line: End): Result {
  if ("error" in line) throw new ReinsmanError(line.error.message, line.error.kind);
  return line.result as Result;
}

function encode(message: object): string {
  const plain = (key: string, value: unknown) => {
    // JSON would make it null, and a limit that is null is no limit.
    if (Number.isNaN(value)) throw new ReinsmanError(`${key}: expected a number, not NaN`);
    // Slicing a string can leave half of a character, which the binary would refuse.
    return typeof value === "string" ? value.toWellFormed() : value;
  };
  return `${JSON.stringify(message, plain)}\n`;
}

function binary(): string {
  const own = fileURLToPath(new URL("../bin/reinsman", import.meta.url));
  return process.env.REINSMAN_BIN || (existsSync(own) ? own : "reinsman");
}
