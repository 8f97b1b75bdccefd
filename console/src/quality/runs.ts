import type { Score, Trial } from "../api/quality";

/** Stands for the runs with no part off. */
export const WHOLE = "nothing";

export const OUTCOMES: Record<Trial["outcome"], string> = { passed: "Passed", failed: "Failed", error: "Not judged" };

export const armOf = ({ without }: { without: string[] }) => without.join(", ") || WHOLE;

export const nameOf = ({ task, repeat }: Trial) => `${task} #${repeat}`;

export function tally({ passed, failed, errors }: Score) {
  return `${passed} passed, ${failed} failed${errors ? `, ${errors} not judged` : ""}`;
}

/** The address of the runs behind a figure. */
export function runsLink(report: string, filters: { model?: string; task?: string; without?: string }) {
  const search = String(new URLSearchParams(filters));
  return `/evals/${report}/runs${search && `?${search}`}`;
}
