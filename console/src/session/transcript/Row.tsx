import { Brain, ChevronRight, PanelRightOpen } from "lucide-react";
import type { ReactNode } from "react";
import type { Block, Entry } from "../../api/entries";
import { clock } from "../../format";
import { Blocks } from "../../text/Blocks";
import { Code } from "../../text/Code";
import { Markdown } from "../../text/Markdown";
import { IconButton } from "../../ui/Button";
import type { Feed } from "../log/feed";
import { Notice } from "./Notice";
import { type Folding, ToolCall } from "./ToolCall";

interface Props extends Folding {
  feed: Feed;
  entry: Entry;
}

export function Row({ isSelected, onInspect, ...props }: Props & { isSelected: boolean; onInspect: () => void }) {
  const { entry, feed } = props;
  const isUndone = feed.story.rewinds.isUndone(entry);
  return (
    <article className="turn" aria-current={isSelected} data-undone={isUndone || undefined}>
      <Body {...props} />
      <IconButton
        icon={PanelRightOpen}
        label={`Inspect event ${entry.position}`}
        title={`${clock(entry.processed_at)}: inspect, fork or rewind`}
        onClick={onInspect}
      />
    </article>
  );
}

export function Bubble({ content, children }: { content: Block[]; children?: ReactNode }) {
  return (
    <div className="bubble">
      <Blocks content={content} text={(text) => <Code text={text} lines={30} look="plain" />} />
      {children}
    </div>
  );
}

function Body({ feed, entry, isOpen, setOpen }: Props) {
  const call = feed.story.calls.of(entry.id);
  if (call) return <ToolCall {...{ feed, call, isOpen, setOpen }} />;
  switch (entry.type) {
    case "user.message":
      return <Bubble content={entry.content} />;
    case "agent.message":
      return (
        <div className="said">
          <Blocks content={entry.content} text={(text) => <Markdown text={text} />} />
        </div>
      );
    case "agent.thinking":
      return (
        <div className="thought">
          <button type="button" aria-expanded={Boolean(isOpen)} onClick={() => setOpen(!isOpen)}>
            <Brain /> Thinking <ChevronRight className="chevron" />
          </button>
          {isOpen && <Code text={entry.raw.text || "The provider gave no text."} look="plain" />}
        </div>
      );
    default:
      return <Notice entry={entry} feed={feed} />;
  }
}
