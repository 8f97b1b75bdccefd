import type { Json } from "./types";

export const isObject = (value: unknown): value is Json =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export function isSame(one: unknown, other: unknown): boolean {
  if (Array.isArray(one) && Array.isArray(other))
    return one.length === other.length && one.every((item, index) => isSame(item, other[index]));
  if (!isObject(one) || !isObject(other)) return one === other;
  return Object.keys({ ...one, ...other }).every((name) => isSame(one[name], other[name]));
}

/**
 * The fields of a request's body that differ from `before`. The objects named in `patches` are ones that the API
 * changes field by field, so they are cut down too, and keep their `type`.
 */
export function changes(before: Json, after: Json, patches: string[] = []): Json {
  const changed = Object.entries(after).filter(([name, value]) => !isSame(before[name], value));
  return Object.fromEntries(
    changed.map(([name, value]) => {
      const old = before[name];
      const isPatch = patches.includes(name) && isObject(old) && isObject(value) && old.type === value.type;
      return [name, isPatch ? { type: value.type, ...changes(old, value, patches) } : value];
    }),
  );
}
