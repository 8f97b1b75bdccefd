const MOST_LABELS = 12;
const LINES = [0, 0.25, 0.5, 0.75, 1];

interface Props {
  columns: {
    label: string;
    /** All that the column shows, in words. */
    title: string;
    /** Stacked from the bottom. */
    parts: number[];
    tone?: "good" | "bad";
    onClick: () => void;
  }[];
  show: (value: number) => string;
  top?: number;
  mark?: { value: number; label: string };
}

export function Columns({ columns, show, mark, top = roundUp(columns.map(({ parts }) => sum(parts))) }: Props) {
  const share = (value: number) => `${(value / top) * 100}%`;
  const stride = Math.ceil(columns.length / MOST_LABELS);
  return (
    <div className="card">
      <div className="plot">
        {LINES.map((line) => (
          <small key={line} className="rule" style={{ bottom: share(line * top) }}>
            <span>{show(line * top)}</span>
          </small>
        ))}
        {columns.map(({ label, title, parts, tone, onClick }, index) => (
          <button key={index} type="button" className={tone} title={title} aria-label={title} onClick={onClick}>
            {parts.map((part, series) => (
              <i key={series} data-series={series} style={{ height: share(part) }} />
            ))}
            {index % stride === 0 && <small>{label}</small>}
          </button>
        ))}
        {mark && (
          <small className="rule mark" style={{ bottom: share(mark.value) }}>
            <span>{mark.label}</span>
          </small>
        )}
      </div>
    </div>
  );
}

export function Legend({ names }: { names: string[] }) {
  return names.map((name, series) => (
    <small key={name} className="row legend">
      <i className="swatch" data-series={series} /> {name}
    </small>
  ));
}

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** A height that holds all the values, and whose quarters are round numbers. */
function roundUp(values: number[]) {
  const quarter = Math.max(4, ...values) / 4;
  const unit = 10 ** Math.floor(Math.log10(quarter));
  return 4 * unit * ([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find((step) => step * unit >= quarter) ?? 10);
}
