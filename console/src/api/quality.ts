// Sprints, eval reports and their history. Money is in dollars here.

import type { Stored } from "./types";

export interface Check {
  command: string;
  passed: boolean;
  output: string;
}

export interface EditedChecks {
  /** None if there is no snapshot to tell. */
  files: string[];
  /** The checks again, without the edits. None if the files could not be put back. */
  unedited: Check[];
}

export interface Attempt {
  number: number;
  stage: string;
  score: number;
  passed: boolean;
  fault: string | null;
  generator: string;
  evaluator: string;
  /** The generator's, in a sprint that escalates. */
  tier?: { model: string | null; effort: string | null };
  checks: Check[];
  edited_checks?: EditedChecks;
  verdict: {
    score: number;
    feedback: string;
    blocker: string | null;
    criteria: { criterion: string; met: boolean; evidence: string }[];
  } | null;
}

export interface Sprint extends Stored {
  goal: string;
  directory: string;
  generator_model: string;
  status: string;
  reason: string | null;
  score: number | null;
  pass_threshold: number;
  iterations: number;
  max_iterations: number;
  best_attempt: number | null;
  cost: number;
  contract: { steps: string[]; criteria: string[] } | null;
  planners: string[];
  attempts: Attempt[];
}

export interface Interval {
  value: number;
  low: number;
  high: number;
}

export interface Score {
  passed: number;
  failed: number;
  errors: number;
  pass_rate: Interval | null;
  mean: { tokens: number; cost: number; seconds: number };
}

export interface Finding {
  without: string[];
  score: Score;
  change: { pass_rate: Interval; tokens: Interval | null };
  verdict: "earns_its_keep" | "dead_weight" | "too_few_runs" | "suite_too_hard";
  by?: "pass_rate" | "spending";
  repeats_needed?: number | null;
}

export interface ModelReport extends Score {
  model: string;
  findings: Finding[];
  leaner: string[];
}

export interface Trial {
  model: string;
  without: string[];
  task: string;
  repeat: number;
  outcome: "passed" | "failed" | "error";
  reason: string | null;
  score: number | null;
  session_id: string | null;
  tokens: number;
  cost: number;
  seconds: number;
}

export interface Report extends Stored {
  suite: string;
  status: string;
  tasks: Record<string, string>;
  repeats: number;
  spent: number;
  models: ModelReport[];
  ablation: { margin: number } | null;
  baseline: { id: string; pass_rate: Interval } | null;
  trials?: Trial[];
}

export interface HistoryGroup {
  task: string;
  model: string;
  source: string;
  runs: number;
  pass_rate: number;
  mean: number;
  trend: number | null;
  cost: number;
  scores: number[];
}

export interface HistoryRun {
  /** That of the sprint, or of an eval run's session. */
  id: string;
  created_at: string;
  score: number;
  passed: boolean;
  attempts: number;
  cost: number;
}
