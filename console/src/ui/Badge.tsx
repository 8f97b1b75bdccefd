import type { ReactNode } from "react";
import { ago, date, words } from "../format";

export type Tone = "good" | "bad" | "warn" | "live";

const TONES: Record<string, Tone> = {
  running: "live",
  rescheduling: "warn",
  reconnecting: "warn",
  waiting_for_you: "warn",
  waiting: "warn",
  cut_off: "warn",
  interrupted: "warn",
  paused: "warn",
  at_a_limit: "warn",
  over_budget: "warn",
  unfinished: "warn",
  active: "good",
  passed: "good",
  finished: "good",
  completed: "good",
  satisfied: "good",
  allowed: "good",
  added: "good",
  modified: "warn",
  removed: "bad",
  blocked: "bad",
  not_passed: "bad",
  failed: "bad",
  errors: "bad",
};

export const toneOf = (status: string) => TONES[status];

export function Badge({ tone, children }: { tone?: Tone; children: ReactNode }) {
  return <span className={`badge ${tone ?? ""}`}>{children}</span>;
}

export function Status({ of }: { of: string }) {
  return <Badge tone={toneOf(of)}>{words(of)}</Badge>;
}

export function Archived({ item }: { item: { archived_at: string | null } }) {
  return item.archived_at && <Badge>Archived</Badge>;
}

export function Ago({ at }: { at: string }) {
  return (
    <time dateTime={at} title={date(at)}>
      {ago(at)}
    </time>
  );
}
