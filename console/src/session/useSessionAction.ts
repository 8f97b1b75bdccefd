import { useEffect, useEffectEvent } from "react";
import { ApiError } from "../api/client";
import { useAction } from "../api/queries";
import type { Feed } from "./log/feed";

/** An action whose error ends with its cause: when the connection is back, or the session has moved on. */
export function useSessionAction<Input = void>(feed: Feed, act: (input: Input) => Promise<unknown>) {
  const action = useAction(act);
  const forget = useEffectEvent((wasUnanswered: boolean) => {
    if (action.error instanceof ApiError && !action.error.status === wasUnanswered) action.reset();
  });
  const { isConnected, story } = feed;
  useEffect(() => {
    if (isConnected) forget(true);
  }, [isConnected]);
  useEffect(() => {
    if (story.turningPoints) forget(false);
  }, [story.turningPoints]);
  return action;
}
