const STOPS: Record<string, string> = {
  requires_action: "waiting",
  paused: "paused",
  budget_reached: "at_a_limit",
  retries_exhausted: "failed",
};

/** The API calls a session or a thread idle however it stopped. This says more, if there is more to say. */
export const stopStatus = (reason: string | null | undefined) => STOPS[reason ?? ""] ?? "idle";
