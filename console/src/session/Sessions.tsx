import { useEffect, useEffectEvent, useState } from "react";
import type { Params } from "../api/client";
import { useGet } from "../api/queries";
import type { Paged } from "../api/types";
import { useKeys } from "../shell/useKeys";
import { Segments } from "../ui/Button";
import { Check } from "../ui/Fields";
import { Page } from "../ui/Page";
import { Filter } from "./Filter";
import { ImportSession } from "./ImportSession";
import { NewSession } from "./NewSession";
import { SessionTable } from "./SessionTable";
import { useFilters } from "./useFilters";
import { useKeptPlace } from "./useKeptPlace";

const STATUSES: Record<string, Params> = {
  All: {},
  Running: { "statuses[]": ["running", "rescheduling"] },
  Waiting: { "idle_reasons[]": ["requires_action", "paused", "budget_reached"] },
  Failed: { "idle_reasons[]": "retries_exhausted" },
  Idle: { "statuses[]": "idle" },
};
const IN_DIRECTORY = "directory";
const TYPING_PAUSE_MS = 200;

export function Sessions() {
  const [filters, set] = useFilters("search", "status", "agent", "place", "order", "archived");
  const { search, agent, place, order, archived } = filters;
  const status = Object.keys(STATUSES).find((it) => it.toLowerCase() === filters.status) ?? "All";
  const agents = useNewest("/agents");
  const places = [[IN_DIRECTORY, "In a directory"] as const, ...useNewest("/environments")];
  useKeptPlace();
  const filter = {
    ...STATUSES[status],
    ...(place === IN_DIRECTORY ? { in_directory: true } : { environment_id: place }),
    search: search.trim(),
    agent_id: agent,
    order,
    include_archived: Boolean(archived),
  };
  return (
    <Page
      title="Sessions"
      about="Each is one conversation with an agent, and its files."
      actions={
        <>
          <ImportSession />
          <NewSession />
        </>
      }
    >
      <search className="filters">
        <Search text={search} onChange={(search) => set({ search })} />
        <Filter label="Agent" any="Any agent" options={agents} value={agent} onChange={(agent) => set({ agent })} />
        <Filter label="Place" any="Anywhere" options={places} value={place} onChange={(place) => set({ place })} />
        <Filter
          label="Order"
          any="Newest first"
          options={[["asc", "Oldest first"]]}
          value={order}
          onChange={(order) => set({ order })}
        />
        <div className="row wrap spread">
          <Segments
            label="Status"
            options={Object.keys(STATUSES)}
            value={status}
            onChange={(it) => set({ status: it === "All" ? "" : it.toLowerCase() })}
          />
          <Check
            label="Show archived"
            checked={Boolean(archived)}
            onChange={(event) => set({ archived: event.target.checked ? "true" : "" })}
          />
        </div>
      </search>
      <SessionTable filter={filter} />
    </Page>
  );
}

/** One page of them, since some clients make one for each session. */
function useNewest(path: string) {
  const page = useGet<Paged<{ id: string; name: string }>>(path, { limit: 100 }).data;
  return page?.data.map((it) => [it.id, it.name] as const) ?? [];
}

/** It tells of what was typed at each pause. */
function Search({ text, onChange }: { text: string; onChange: (text: string) => void }) {
  const [typed, setTyped] = useState<string>();
  const [box, setBox] = useState<HTMLInputElement | null>(null);
  const tell = useEffectEvent((typed: string) => {
    onChange(typed);
    setTyped(undefined);
  });
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => tell(typed), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  useKeys((key) => {
    if (key === "/") box?.focus();
    return key === "/";
  });
  return (
    <input
      ref={setBox}
      type="search"
      aria-label="Search the sessions"
      placeholder="Search by title, first message, directory or id"
      maxLength={200}
      value={typed ?? text}
      onChange={(event) => setTyped(event.target.value)}
    />
  );
}
