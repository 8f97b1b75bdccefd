/** Functions as tools. */

import { jsonSchemaOf, parse, type Schema } from "./schema.js";
import { ReinsmanError } from "./values.js";

/** A function that the model may call. Make one with {@link tool}. */
export interface Tool {
  readonly name: string;
  readonly description: string;
  readonly schema: unknown;
  readonly needsApproval: boolean;
  readonly call: (input: unknown, signal: AbortSignal) => Promise<unknown>;
}

export interface ToolOptions<Input> {
  /** By default, the function's. */
  name?: string;
  description?: string;
  /** The schema of the function's first parameter, which is an object. */
  input?: Schema<Input>;
  /** Each call waits for the agent's `approve`. */
  needsApproval?: boolean;
}

/** The function's second parameter is aborted when its turn is over, as after a cancel. */
export function tool<Input>(
  run: (input: Input, signal: AbortSignal) => unknown,
  options: ToolOptions<Input> = {},
): Tool {
  checkKeys(options, ["name", "description", "input", "needsApproval"]);
  const { name = run.name, description = "", needsApproval = false } = options;
  if (run.length > 0 && !options.input) {
    throw new ReinsmanError(`the tool "${name}" has a parameter, so it needs a schema: tool(${name}, { input })`);
  }
  const input = options.input ?? { type: "object", properties: {} };
  const call: Tool["call"] = async (given, signal) => run(await parse(input, given), signal);
  return { name, description, schema: jsonSchemaOf(input), needsApproval, call };
}

/** JavaScript has no compiler to find a misspelt option, and one such as `needsApproval` must not be lost. */
export function checkKeys<Options extends object>(options: Options, known: (keyof Options & string)[]): void {
  const unknown = Object.keys(options).find((key) => !known.some((it) => it === key));
  if (unknown) throw new ReinsmanError(`unknown option \`${unknown}\`, expected one of: ${known.join(", ")}`);
}
