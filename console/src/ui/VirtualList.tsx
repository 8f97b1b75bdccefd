import { elementScroll, useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown } from "lucide-react";
import { type ReactNode, useCallback, useEffect, useEffectEvent, useLayoutEffect, useRef, useState } from "react";
import { Boundary } from "./Boundary";
import { Button } from "./Button";

const NEAR_END = 40;

const isAtEnd = (list: HTMLElement) => list.scrollHeight - list.scrollTop - list.clientHeight < NEAR_END;

interface Props<T> {
  label: string;
  items: readonly T[];
  /** A guess, until a row has been drawn. */
  rowHeight: number;
  /** Starts at the end, and stays there as rows come, until the reader scrolls up. */
  follows?: boolean;
  /** The index of a row to bring into view, or -1. */
  reveal?: number;
  footer?: ReactNode;
  /** Told the indexes of the first and the last row in view. */
  onView?: (rows: [number, number]) => void;
  children: (item: T) => ReactNode;
}

/** Draws only the rows that are in view. */
export function VirtualList<T extends { id: string }>(props: Props<T>) {
  const { label, items, rowHeight, follows, reveal = -1, footer, onView, children } = props;
  const scroller = useRef<HTMLElement>(null);
  const isPinned = useRef(Boolean(follows));
  const lastTop = useRef(0);
  const [isAway, setAway] = useState(false);
  const rows = useVirtualizer({
    count: items.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowHeight,
    // Together these keep the reader's place when earlier rows arrive.
    getItemKey: useCallback((index: number) => items[index]?.id ?? index, [items]),
    anchorTo: follows ? "end" : "start",
    // It scrolls back when a row above turns out shorter than was guessed. That is not the reader leaving the end.
    scrollToFn: (...scroll) => {
      elementScroll(...scroll);
      lastTop.current = scroller.current?.scrollTop ?? 0;
    },
    overscan: 8,
    useFlushSync: false,
  });

  const pin = (isOn: boolean) => {
    isPinned.current = isOn;
    setAway(!isOn);
  };
  const keepPinned = () => {
    const list = scroller.current;
    if (!list || !follows) return;
    if (reveal < 0 && isAtEnd(list)) isPinned.current = true;
    if (isPinned.current) {
      list.scrollTo(0, list.scrollHeight);
      lastTop.current = list.scrollTop;
    }
    setAway(!isAtEnd(list));
  };
  const onScroll = (list: HTMLElement) => {
    if (isAtEnd(list)) pin(true);
    else if (list.scrollTop < lastTop.current) pin(false);
    lastTop.current = list.scrollTop;
  };
  const show = useEffectEvent((index: number) => {
    if (follows) pin(index === items.length - 1);
    rows.scrollToIndex(index);
  });
  useLayoutEffect(keepPinned);
  useEffect(() => {
    if (reveal >= 0) show(reveal);
  }, [reveal]);
  const drawn = rows.getVirtualItems();
  const { startIndex, endIndex } = rows.range ?? { startIndex: 0, endIndex: 0 };
  useLayoutEffect(() => onView?.([startIndex, endIndex]), [onView, startIndex, endIndex]);

  return (
    <div className="virtual">
      <section ref={scroller} aria-label={label} onScroll={(event) => follows && onScroll(event.currentTarget)}>
        <div className="virtual-rows" style={{ height: rows.getTotalSize() }}>
          {drawn.map(({ key, index, start }) => (
            <div key={key} ref={rows.measureElement} data-index={index} style={{ top: start }}>
              <Boundary>{children(items[index] as T)}</Boundary>
            </div>
          ))}
        </div>
        {footer}
      </section>
      {isAway && (
        <Button icon={ArrowDown} className="button latest" onClick={() => pin(true)}>
          Latest
        </Button>
      )}
    </div>
  );
}
