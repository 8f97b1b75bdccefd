// What a script finds around it. The first line that the engine reads is the program, {kind, source, most_requests},
// and each later one is a list of answers. The shapes are those of `protocol/src/script.rs`, and the brain trusts none
// of what is reported.
(() => {
  // What a script passes in may be anything, so it has the type `any`.
  /** @typedef {{ name: string, description: string | null }} Phase */

  const { parse, stringify } = JSON;
  const MAX_PRINTED = 256 * 1024;
  const MAX_PHASES = 64;
  const MAX_PHASE_CHANGES = 1000;
  /** The lines that the engine puts before the source, to make a function of it. */
  const HEAD_LINES = 2;

  /** @type {{ kind: string, source: string, most_requests: number }} */
  let program;
  /** The requests that have no answer yet, by number. */
  const open = new Map();
  let asked = 0;
  /** The promises that failed with nobody waiting for them. */
  const unhandled = new Map();
  /** @type {string | undefined} */
  let returned;
  /** @type {string | undefined} */
  let failure;
  let room = MAX_PRINTED;
  /** @type {object[]} What the next report holds. */
  let requests = [];
  let printed = "";

  /** @param {string} what */
  const lacks = (what) => () => {
    throw new Error(`a script has no ${what}, so that it does the same if it is run again; get it from a tool`);
  };
  const noClock = lacks("clock");
  Math.random = lacks("random numbers");
  Date.now = noClock;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: noClock,
    construct: (date, values, target) => (values.length ? Reflect.construct(date, values, target) : noClock()),
  });

  /** @param {unknown} value */
  function show(value) {
    if (typeof value === "string") return value;
    if (typeof value !== "object" || value instanceof Error || value instanceof RegExp) return String(value);
    /** @type {(key: string, it: unknown) => unknown} */
    const plain = (_, it) => {
      if (it instanceof Map) return Object.fromEntries(it);
      if (it instanceof Set) return [...it];
      return it instanceof Error || typeof it === "bigint" ? String(it) : it;
    };
    return stringify(value, plain);
  }

  /** @param {unknown[]} values */
  function log(...values) {
    if (room < 0) return;
    const line = `${values.map(show).join(" ")}\n`;
    printed += line.length <= room ? line : `${line.slice(0, room)}\n[The rest was too much to keep.]\n`;
    room -= line.length;
  }

  /** @param {object} made */
  function request(made) {
    // The brain ends the script once it is told of one too many.
    if (asked > program.most_requests) throw new RangeError("too many requests");
    requests.push(parse(stringify(made)));
    // An error has the line at which it was made.
    const error = new Error();
    return new Promise((resolve, reject) => open.set(asked++, { resolve, reject, error }));
  }

  /** @param {unknown} value @param {string} what */
  function object(value, what) {
    if (stringify(value)?.[0] !== "{") throw new TypeError(`${what} must be an object`);
    return value;
  }

  const tools = new Proxy(Object.create(null), {
    // `await` and `stringify` ask any object for these.
    get: (_, name) =>
      typeof name !== "string" || name === "then" || name === "toJSON"
        ? undefined
        : (input = {}) => request({ type: "call", name, input: object(input, `the input of tools.${name}`) }),
  });

  /** @type {{ meta: any }} */
  const declared = { meta: undefined };
  /** @type {Phase[] | undefined} */
  let phases;
  let present = -1;
  let changes = 0;

  /** Those of `meta`, then those that the source spells out. They are fixed when first asked for. */
  function listPhases() {
    if (phases) return phases;
    const given = Array.isArray(declared.meta?.phases) ? declared.meta.phases : [];
    const spelt = Array.from(program.source.matchAll(/\bphase\(\s*(["'`])([^\n\\$]+?)\1\s*\)/g), (match) => match[2]);
    const named = new Map();
    for (const it of [...given, ...spelt]) {
      const name = String(it?.title ?? it?.name ?? it);
      if (!named.has(name)) named.set(name, { name, description: text(it?.detail ?? it?.description) });
    }
    phases = [...named.values()].slice(0, MAX_PHASES);
    return phases;
  }

  /** @param {unknown} value */
  const text = (value) => (value == null ? null : String(value));

  const forWorkflows = {
    /** @param {unknown} prompt */
    agent(prompt, options = {}) {
      if (typeof prompt !== "string" || !prompt.trim()) throw new TypeError("agent() needs a prompt, as text");
      return request({ type: "agent", prompt, options: object(options, "the options of agent()") });
    },
    /** @param {Iterable<unknown>} items @param {Function[]} stages */
    pipeline: (items, ...stages) =>
      Promise.all(
        Array.from(items, async (item, index) => {
          let value = item;
          for (const stage of stages) value = await stage(value, item, index);
          return value;
        }),
      ),
    /** @param {Iterable<unknown>} jobs */
    parallel: (jobs) => Promise.all(Array.from(jobs, (job) => (typeof job === "function" ? job() : job))),
    /** @param {unknown} name */
    phase(name) {
      const index = listPhases().findIndex((it) => it.name === String(name));
      if (index < 0 || index === present || ++changes > MAX_PHASE_CHANGES) return;
      present = index;
      requests.push({ type: "phase", index });
    },
    log,
  };

  /** @param {any} error */
  function fail(error) {
    // The engine throws null when it has no room even for an error.
    if (error === null) {
      failure ??= "InternalError: out of memory";
      return;
    }
    const line = Number(/<input>:(\d+)/.exec(error?.stack ?? "")?.[1]) - HEAD_LINES;
    failure ??= show(error) + (line > 0 ? ` (line ${line})` : "");
  }

  async function run() {
    const isWorkflow = program.kind === "workflow";
    const console = { log, info: log, warn: log, error: log, debug: log };
    Object.assign(globalThis, { console }, isWorkflow ? forWorkflows : { tools });
    const source = program.source.replace(/^([ \t]*)export\s+const\s+meta\s*=/m, "$1const meta = this.meta =");
    const value = await run.constructor(source).call(declared);
    returned = isWorkflow && value !== undefined ? show(value) : "";
  }

  function outline() {
    const { name, description } = declared.meta ?? {};
    return { name: text(name), description: text(description), phases: listPhases() };
  }

  /** A script goes on until its last request is answered, even one that it does not wait for. */
  function end() {
    if (open.size === 0) {
      for (const reason of unhandled.values()) fail(reason);
      if (returned === undefined) failure ??= "it waits for a promise that nothing will settle";
    }
    if (failure !== undefined) return { Err: failure };
    return open.size === 0 ? { Ok: returned } : null;
  }

  let isFirst = true;
  return {
    /** @param {string} line */
    receive(line) {
      if (!program) {
        program = parse(line);
        return void run().catch(fail);
      }
      for (const { number, result } of parse(line)) {
        const { resolve, reject, error } = open.get(number);
        open.delete(number);
        "Ok" in result ? resolve(result.Ok) : reject(Object.assign(error, { message: result.Err }));
      }
    },
    report() {
      const report = {
        requests,
        printed,
        outline: isFirst && program.kind === "workflow" ? outline() : null,
        end: end(),
      };
      [requests, printed, isFirst] = [[], "", false];
      const json = stringify(report);
      // Half of a surrogate pair is no text.
      const mend = (/** @type {string} */ found) => (found.length > 2 ? "\ufffd" : found);
      return json.includes("\\ud") ? json.replace(/\\(?:ud[89a-f]..|\\)/g, mend) : json;
    },
    /** @param {object} promise @param {unknown} reason @param {boolean} isHandled */
    track: (promise, reason, isHandled) =>
      void (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason)),
    fail,
  };
})();
