import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { Spinner, Waiting } from "../../ui/States";
import { VirtualList } from "../../ui/VirtualList";
import { readTail } from "../log/pages";
import { Row } from "./Row";

interface Props {
  id: string;
  onInspect: (event: string) => void;
  /** How far the reading has come. */
  children: ReactNode;
}

/** The end of a long transcript, to read while the rest of its log arrives. */
export function Preview({ id, onInspect, children }: Props) {
  const [unfolded, setUnfolded] = useState<Record<string, boolean>>({});
  const story = useQuery({ queryKey: ["tail", id], queryFn: ({ signal }) => readTail(id, signal), gcTime: 0 }).data;
  if (!story) return <Waiting>{children}</Waiting>;
  return (
    <div className="conversation">
      <VirtualList label="Transcript" items={story.threads.values().next().value?.rows ?? []} rowHeight={80} follows>
        {(entry) => (
          <Row
            feed={{ id, story }}
            entry={entry}
            isSelected={false}
            onInspect={() => onInspect(story.momentOf(entry))}
            isOpen={unfolded[entry.id]}
            setOpen={(isOpen) => setUnfolded({ ...unfolded, [entry.id]: isOpen })}
          />
        )}
      </VirtualList>
      <div className="dock">
        <p className="note" aria-busy>
          <Spinner /> {children}
        </p>
      </div>
    </div>
  );
}
