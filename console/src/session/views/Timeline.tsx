import { Timer } from "lucide-react";
import { useState } from "react";
import { duration, percent } from "../../format";
import { visible } from "../../text/Code";
import { Empty } from "../../ui/States";
import { VirtualList } from "../../ui/VirtualList";
import type { Feed } from "../log/feed";
import { SPAN_KINDS, type SpanKind, stretches } from "../log/spans";
import type { Selection } from "../selection";
import { useStepKeys } from "../useStepKeys";

const NAMES: Record<SpanKind, string> = { model: "Model", tool: "Tools", wait: "Waiting" };
const SLOTS = 1000;

export function Timeline({ feed: { story, isOver }, selection }: { feed: Feed; selection: Selection }) {
  const spans = story.spans.all;
  const present = isOver ? story.spans.now : story.spans.present();
  const whole = Math.max(present, 1);
  const id = story.calls.of(selection.event)?.started?.id ?? selection.event;
  const current = id ? spans.findLastIndex((span) => span.id === id) : -1;
  const choose = (span: { id: string }) => selection.select(story.momentOf(span));
  useStepKeys(spans, current, choose);
  // The steps in view fill the width, however long the session is.
  const [[first, last], setInView] = useState([0, 0]);
  const from = spans[first]?.start ?? 0;
  const to = Math.max(from + 1, ...spans.slice(first, last + 1).map(({ end = present }) => end));
  const place = (time: number) => Math.min(Math.max((time - from) / (to - from), 0), 1) * 100;
  const isZoomed = first > 0 || last < spans.length - 1;
  const helper = (id: string) => {
    const thread = story.threads.get(story.entry(id)?.thread_id ?? "");
    return thread?.parent && <span className="muted">{visible(thread.task?.slice(0, 20) ?? thread.name)} › </span>;
  };
  if (!spans.length) return <Empty icon={Timer} title="The agent has not worked yet" />;
  return (
    <>
      <section className="lanes" aria-label="Time by kind">
        {SPAN_KINDS.map((kind) => {
          const covered = stretches(spans, kind, present);
          const time = covered.reduce((sum, { start, end }) => sum + end - start, 0);
          return (
            <div key={kind} className={`span-line ${kind}`}>
              <span className="row">
                <i className="swatch" /> <b>{NAMES[kind]}</b> <small>{percent(time / whole)}</small>
              </span>
              <svg viewBox={`0 0 ${SLOTS} 1`} preserveAspectRatio="none" aria-hidden>
                <path d={shape(covered, whole)} />
                {isZoomed && (
                  <rect x={(from / whole) * SLOTS} width={Math.max(((to - from) / whole) * SLOTS, 3)} height="1" />
                )}
              </svg>
              <b>{duration(time)}</b>
            </div>
          );
        })}
        <div className="span-line">
          <small className="clipped">Time between turns is left out</small>
          <small className="row spread">
            <span>0</span> <span className="minor">{duration(whole / 2)}</span> <span>{duration(whole)}</span>
          </small>
        </div>
      </section>
      {isZoomed && (
        <div className="line span-line">
          <small>Steps in view</small>
          <small className="row spread">
            <span>{duration(from)}</span> <span>+{duration(to - from)}</span>
          </small>
        </div>
      )}
      <VirtualList label="Steps" items={spans} rowHeight={30} reveal={current} onView={setInView}>
        {({ kind, name, detail, start, end = present, id: own, position }) => (
          <button
            type="button"
            className={`line span-line ${kind}`}
            aria-current={own === id}
            data-undone={story.rewinds.isUndone({ position }) || undefined}
            onClick={() => choose({ id: own })}
          >
            <span className="clipped">
              {helper(own)}
              {name} {detail && <code className="muted">{visible(detail)}</code>}
            </span>
            <span className="track">
              <i style={{ left: `${place(start)}%`, width: `${place(end) - place(start)}%` }} />
            </span>
            <small>{duration(end - start)}</small>
          </button>
        )}
      </VirtualList>
    </>
  );
}

/** A box for each stretch. If they are too many to tell apart, the height shows how much of each slot they cover. */
function shape(covered: { start: number; end: number }[], whole: number) {
  const slotAt = (time: number) => (time / whole) * SLOTS;
  if (covered.length < SLOTS / 5) {
    return covered.map(({ start, end }) => `M${slotAt(start)} 0v1h${Math.max(slotAt(end - start), 2)}v-1z`).join("");
  }
  const filled = new Float64Array(SLOTS);
  for (const { start, end } of covered) {
    const [from, to] = [slotAt(start), slotAt(end)];
    for (let slot = Math.floor(from); slot < to; slot++) {
      filled[slot] = (filled[slot] ?? 0) + Math.min(to, slot + 1) - Math.max(from, slot);
    }
  }
  return `M0 1${Array.from(filled, (part) => `V${(1 - part).toFixed(2)}h1`).join("")}V1z`;
}
