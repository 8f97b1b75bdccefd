import { Undo2 } from "lucide-react";
import { useEffect, useState } from "react";
import { post } from "../api/client";
import { useAll } from "../api/queries";
import type { Agent } from "../api/types";
import { Diff } from "../text/Diff";
import { Ago } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { Loaded } from "../ui/States";
import { textOf, updateFrom } from "./definition";

export function Versions({ agent }: { agent: Agent }) {
  const query = useAll<Agent>(`/agents/${agent.id}/versions`);
  const { refetch } = query;
  // Someone else may have added one.
  useEffect(() => void (agent.version > 1 && refetch({ cancelRefetch: false })), [agent.version, refetch]);
  const [choice, choose] = useState<{ shown: number; against: number }>();
  const { shown, against } = choice ?? { shown: agent.version, against: agent.version - 1 };
  const find = (version: number) => query.data?.find((it) => it.version === version);
  const restore = async () => {
    const update = updateFrom(agent, find(shown) ?? agent);
    await post(`/agents/${agent.id}`, { ...update, version: agent.version });
    choose(undefined);
  };
  return (
    <Loaded query={query}>
      {(versions) => (
        <div className="split">
          <ul className="tree bounded">
            {versions.map(({ version, updated_at }) => (
              <li key={version}>
                <button
                  type="button"
                  aria-current={version === shown}
                  onClick={() => choose({ shown: version, against: version - 1 })}
                >
                  <span className="grow">Version {version}</span>
                  <small>
                    <Ago at={updated_at} />
                  </small>
                </button>
              </li>
            ))}
          </ul>
          <section className="pane" aria-label="Changes">
            <header className="row wrap">
              <label className="row grow">
                Version {shown}, against
                <select value={against} onChange={(event) => choose({ shown, against: Number(event.target.value) })}>
                  {versions.map(({ version }) => (
                    <option key={version} value={version}>
                      version {version}
                    </option>
                  ))}
                  <option value={0}>nothing</option>
                </select>
              </label>
              {shown !== agent.version && !agent.archived_at && (
                <FormButton label="Restore" title={`Restore version ${shown}`} icon={Undo2} submit={restore}>
                  <p>Its definition is saved again, as version {agent.version + 1}.</p>
                </FormButton>
              )}
            </header>
            <Diff before={textOf(find(against))} after={textOf(find(shown))} />
          </section>
        </div>
      )}
    </Loaded>
  );
}
