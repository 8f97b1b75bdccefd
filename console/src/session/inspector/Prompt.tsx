import { ChevronLeft, ChevronRight, Eye } from "lucide-react";
import { useState } from "react";
import { type Block, type Entry, textOf } from "../../api/entries";
import { useGet } from "../../api/queries";
import { count, json, outline, plural, words } from "../../format";
import { Blocks } from "../../text/Blocks";
import { Code } from "../../text/Code";
import { Button, IconButton } from "../../ui/Button";
import { Empty, Loaded } from "../../ui/States";
import type { Feed } from "../log/feed";
import type { Story } from "../log/story";
import type { Selection } from "../selection";

const MESSAGES_AT_ONCE = 30;

type Part = Block & { name?: string; input?: unknown; thinking?: string; content?: Block[] };

interface Request {
  system: string;
  tools: { name: string; description: string; input_schema: unknown }[];
  messages: { role: string; content: Part[]; from_harness?: boolean }[];
  is_exact: boolean;
}

/** The request that wrote the entry, or else the first that saw it. */
function requestOf(story: Story, entry: Entry) {
  if (entry.type === "span.model_request_start") return entry;
  const isReply = /^(agent\.(message|thinking|\w*tool_use)|span\.model_request_end|tool\.called)$/.test(entry.type);
  if (isReply) return story.requestNear(entry, -1);
  if (entry.type === "session.rewound") return undefined;
  const isOfMain = entry.thread_id === story.threads.main?.id;
  return story.requestAfter(entry) ?? (isOfMain ? undefined : story.requestNear(entry, -1));
}

export function Prompt({ feed, entry, selection }: { feed: Feed; entry: Entry; selection: Selection }) {
  const { story } = feed;
  const request = requestOf(story, entry);
  if (!request && entry.thread_id !== story.threads.main?.id) {
    return <Empty icon={Eye} title="The model has not been asked yet" />;
  }
  if (!request) {
    return (
      <>
        <p className="muted">What the model sees when the session goes on from this event</p>
        <RequestView key={entry.id} session={feed.id} event={entry.id} after />
      </>
    );
  }
  const spend = story.usage.steps.findLast((step) => step.request === request.id)?.spend;
  const [previous, next] = [story.requestNear(request, -1), story.requestNear(request, 1)];
  const goTo = (to?: Entry) => ({ disabled: !to, repeats: true, onClick: () => to && selection.select(to.id) });
  return (
    <>
      <div className="row">
        <span className="grow muted">
          The request at event {request.position}
          {spend?.input ? ` had ${count(spend.input)} tokens` : ""}
        </span>
        <IconButton icon={ChevronLeft} label="Previous request" {...goTo(previous)} />
        <IconButton icon={ChevronRight} label="Next request" {...goTo(next)} />
      </div>
      <RequestView key={request.id} session={feed.id} event={request.id} />
    </>
  );
}

function RequestView({ session, event, after }: { session: string; event: string; after?: boolean }) {
  const request = useGet<Request>(`/sessions/${session}/prompt`, { event_id: event, after }, { gcTime: 10_000 });
  const [shown, setShown] = useState(MESSAGES_AT_ONCE);
  return (
    <Loaded query={request}>
      {({ system, tools, messages, is_exact }) => (
        <div className="stack tight">
          {!is_exact && (
            <p className="muted">The log has only part of this request, so the model saw more than this.</p>
          )}
          {system && <Message {...{ role: "system", content: [{ type: "text", text: system }] }} />}
          {tools.length > 0 && (
            <details className="message">
              <summary>{plural(tools.length, "tool")}</summary>
              {tools.map(({ name, description, input_schema }) => (
                <Code key={name} text={`${name}: ${description}\n${json(input_schema)}`} lines={2} />
              ))}
            </details>
          )}
          {messages.length > shown && (
            <Button onClick={() => setShown(shown * 2)}>
              Show more of {plural(messages.length - shown, "earlier message")}
            </Button>
          )}
          {messages.slice(-shown).map((message, index, { length }) => (
            <Message key={index - length} {...message} />
          ))}
        </div>
      )}
    </Loaded>
  );
}

function Message({ role, content, from_harness }: Request["messages"][number]) {
  const speaker = from_harness ? "Harness" : words(role);
  const isResults = content.every((part) => part.type === "tool_result");
  return (
    <section className="message">
      <h3>{isResults ? "Tool results" : speaker}</h3>
      <Blocks content={content.flatMap(asBlocks)} text={(text) => <Code text={text} lines={5} />} />
    </section>
  );
}

function asBlocks(part: Part): Block[] {
  const text = (text: string) => [{ type: "text", text }];
  if (part.type === "tool_use") return text(`Calls ${part.name}${outline(part.input, "  ")}`);
  if (part.type === "thinking") return text(`(thinking) ${part.thinking}`);
  if (part.type === "search_result") return text(`${part.title}\n${textOf(part.content ?? [])}`);
  return part.content?.flatMap(asBlocks) ?? [part];
}
