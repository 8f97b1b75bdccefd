/** Schemas, through the interface that zod and others share (standardschema.dev), so that none is a dependency. */

import { ReinsmanError } from "./values.js";

type Checked<Value> =
  | { readonly value: Value; readonly issues?: undefined }
  | { readonly issues: readonly { readonly message: string; readonly path?: readonly unknown[] | undefined }[] };

interface Standard<Value> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Checked<Value> | Promise<Checked<Value>>;
    readonly jsonSchema?: { readonly input: (options: { target: "draft-2020-12" }) => Record<string, unknown> };
  };
}

/** A schema of zod 4.2 or later, or a JSON Schema. */
export type Schema<Value> = Standard<Value> | { readonly "~standard"?: undefined; readonly [key: string]: unknown };

export function jsonSchemaOf(schema: Schema<unknown>): unknown {
  const standard = schema["~standard"];
  if (!standard) return schema;
  if (!standard.jsonSchema)
    throw new ReinsmanError("this schema cannot be written as JSON Schema; use zod 4.2 or later");
  const { $schema: _, ...rest } = standard.jsonSchema.input({ target: "draft-2020-12" });
  return rest;
}

/** The binary has checked the JSON Schema. This adds what that cannot say, such as refinements and transforms. */
export async function parse<Value>(schema: Schema<Value>, value: unknown): Promise<Value> {
  const checked = await schema["~standard"]?.validate(value);
  if (!checked) return value as Value;
  if (!checked.issues) return checked.value;
  const faults = checked.issues.map(({ path, message }) => (path?.length ? `${path.join(".")}: ${message}` : message));
  throw new TypeError(faults.join("\n"));
}
