import type { Interval } from "../api/quality";

interface Props {
  interval: Interval;
  /** The ends of the scale. */
  scale: [number, number];
  /** Values to draw a line at. */
  marks?: number[];
  tone?: string;
  show: (value: number) => string;
}

/** An estimate, with the interval that the truth is likely in. */
export function Range({ interval: { value, low, high }, scale: [min, max], marks = [], tone = "", show }: Props) {
  const at = (it: number) => `${(Math.min(Math.max(it - min, 0), max - min) / (max - min)) * 100}%`;
  const span = `${show(low)} to ${show(high)}`;
  return (
    <span className={`range ${tone}`}>
      <svg role="img" aria-label={`${show(value)}, likely ${span}`}>
        <line className="axis" x1="0" x2="100%" y1="50%" y2="50%" />
        {marks.map((mark, index) => (
          <line key={mark} className={index ? "mark soft" : "mark"} x1={at(mark)} x2={at(mark)} y1="0" y2="100%" />
        ))}
        <line className="interval" x1={at(low)} x2={at(high)} y1="50%" y2="50%" />
        <circle cx={at(value)} cy="50%" r="4.5" />
      </svg>
      <b>{show(value)}</b>
      <small className="minor">{span}</small>
    </span>
  );
}
