import type { StopReason } from "../api/entries";

/** The API calls a session idle however it stopped. This says more, if there is more to say. */
export function restingStatus(stop: StopReason | undefined) {
  if (stop?.type === "paused" || stop?.paused_after) return "paused";
  if (stop?.type === "requires_action") return "waiting_for_you";
  if (stop?.type === "budget_reached") return "at_a_limit";
  return stop?.type === "retries_exhausted" ? "failed" : "idle";
}
