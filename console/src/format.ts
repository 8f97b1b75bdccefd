const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

export const count = (value: number) => whole.format(value);
export const compact = (value: number) => short.format(value);
export const percent = (share: number) => `${Math.round(share * 100)}%`;
export const plural = (value: number, noun: string) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const cents = (amount: string) => `$${(Number(amount) / 100).toFixed(2)}`;
export const dollars = (value: number) => `$${value.toFixed(value > 0 && value < 1 ? 4 : 2)}`;
export const clock = (at: string) => new Date(at).toLocaleTimeString(undefined, { hourCycle: "h23" });
export const date = (at: string) => new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const json = (value: unknown) => JSON.stringify(value, null, 2);
export const lastName = (path: string) => path.split("/").findLast(Boolean) ?? path;

export function signed(value: number, show: (size: number) => string) {
  return (value > 0 ? "+" : value < 0 ? "−" : "") + show(Math.abs(value));
}

export const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** `not_passed` as "Not passed". */
export function words(name: string) {
  return capital(name.replaceAll("_", " "));
}

export function duration(ms: number) {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export function bytes(size: number) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

export function ago(at: string) {
  const minutes = (Date.parse(at) - Date.now()) / 60_000;
  const size = Math.abs(minutes);
  if (size < 1) return minutes > 0.1 ? "in under a minute" : "just now";
  if (size < 60) return relative.format(Math.round(minutes), "minute");
  if (size < 24 * 60) return relative.format(Math.round(minutes / 60), "hour");
  return size < 30 * 24 * 60 ? relative.format(Math.round(minutes / 1440), "day") : date(at);
}

/** A value as indented lines, easier to read and to compare than JSON. A text keeps its own lines. */
export function outline(value: unknown, indent = ""): string {
  if (typeof value === "string" && value.includes("\n")) return `\n${value.replace(/^/gm, indent)}`;
  if (typeof value === "string") return ` ${value}`;
  if (!value || typeof value !== "object" || !Object.keys(value).length) return ` ${JSON.stringify(value)}`;
  const inner = `${indent}  `;
  const lines = Array.isArray(value)
    ? value.map((item) => `- ${outline(item, inner).trimStart()}`)
    : Object.entries(value).map(([key, item]) => `${key}:${outline(item, inner)}`);
  return lines.map((line) => `\n${indent}${line}`).join("");
}

/** The lines of a text that are not blank, without their outer spaces. */
export function lines(text: string) {
  return text.split("\n").flatMap((line) => line.trim() || []);
}
