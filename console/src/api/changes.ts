import type { Json } from "./types";

export const isObject = (value: unknown): value is Json =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export function isSame(one: unknown, other: unknown): boolean {
  if (Array.isArray(one) && Array.isArray(other))
    return one.length === other.length && one.every((item, index) => isSame(item, other[index]));
  if (!isObject(one) || !isObject(other)) return one === other;
  return Object.keys({ ...one, ...other }).every((name) => isSame(one[name], other[name]));
}

/** The fields of `after` that differ from `before`. */
export function differences(before: Json, after: Json): Json {
  return Object.fromEntries(Object.entries(after).filter(([name, value]) => !isSame(before[name], value)));
}

/**
 * The body of the request that turns `before` into `after`. The objects named in `patches` are ones that the API
 * changes field by field, so they are cut down too, and keep their `type`. It keeps a key of `metadata` unless it is null.
 */
export function changes(before: Json, after: Json, patches: string[] = []): Json {
  const patch = (name: string, old: unknown, value: unknown) => {
    if (!isObject(old) || !isObject(value)) return value;
    if (name === "metadata")
      return differences(old, { ...Object.fromEntries(Object.keys(old).map((key) => [key, null])), ...value });
    const isPatch = patches.includes(name) && old.type === value.type;
    return isPatch ? { type: value.type, ...changes(old, value, patches) } : value;
  };
  const changed = Object.entries(differences(before, after));
  return Object.fromEntries(changed.map(([name, value]) => [name, patch(name, before[name], value)]));
}
