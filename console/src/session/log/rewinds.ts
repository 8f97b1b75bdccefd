import type { Entry, Place } from "../../api/entries";

/** Which entries of a log are undone. A rewind may itself be undone, which brings back what it undid. */
export class Rewinds {
  /** The last one first. */
  private readonly all: { at: number; to: number }[] = [];

  apply(entry: Entry) {
    if (entry.type === "session.rewound") this.all.unshift({ at: entry.position, to: entry.to });
  }

  isUndone({ position }: Pick<Place, "position">) {
    let reached = Number.POSITIVE_INFINITY;
    for (const { at, to } of this.all) {
      if (at < position) return false;
      if (at > reached) continue;
      if (to < position && position < at) return true;
      reached = to;
    }
    return false;
  }
}
