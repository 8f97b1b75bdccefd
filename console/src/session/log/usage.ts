import type { Entry, Tokens } from "../../api/entries";

export class Spend {
  requests = 0;
  uncached = 0;
  cacheRead = 0;
  cacheWritten = 0;
  output = 0;
  dollars = 0;

  add(tokens: Tokens, cost: number) {
    this.requests += 1;
    this.uncached += tokens.input_tokens;
    this.cacheRead += tokens.cache_read_input_tokens;
    this.cacheWritten += tokens.cache_creation_input_tokens;
    this.output += tokens.output_tokens;
    this.dollars += cost / 1e9;
    return this;
  }

  get input() {
    return this.uncached + this.cacheRead + this.cacheWritten;
  }

  get cacheHits() {
    return this.input ? this.cacheRead / this.input : 0;
  }
}

/** What a session has spent, on undone work too. */
export class Usage {
  readonly total = new Spend();
  /** By model, or by the kind of side work. */
  readonly bySource = new Map<string, Spend>();
  readonly byThread = new Map<string, Spend>();
  readonly steps: { request: string; spend: Spend }[] = [];
  private readonly modelOfThread = new Map<string, string>();

  apply(entry: Entry) {
    const charge = (source: string, tokens: Tokens, cost: number) => {
      for (const spend of [this.total, under(this.bySource, source), under(this.byThread, entry.thread_id)]) {
        spend.add(tokens, cost);
      }
    };
    switch (entry.type) {
      case "span.model_request_start":
        return void this.modelOfThread.set(entry.thread_id, entry.raw.model);
      case "span.model_request_end":
        this.steps.push({
          request: entry.model_request_start_id,
          spend: new Spend().add(entry.model_usage, entry.raw.cost),
        });
        return charge(this.modelOfThread.get(entry.thread_id) ?? "", entry.model_usage, entry.raw.cost);
      case "aside.answered":
        return charge(`${entry.model}, side work`, entry.usage, entry.cost);
      case "aside.stopped":
        return charge("Side work that was stopped", entry.usage, entry.cost);
      case "web.used":
        return charge("Web tools", entry.usage, entry.cost);
      case "span.outcome_evaluation_end":
        return charge("Grading", entry.usage, entry.raw);
    }
  }
}

function under(spends: Map<string, Spend>, name: string) {
  const spend = spends.get(name) ?? new Spend();
  spends.set(name, spend);
  return spend;
}
