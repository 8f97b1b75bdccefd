const [WIDTH, HEIGHT, INSET] = [140, 32, 4];

/** Scores from 0 to 10, oldest first. */
export function Sparkline({ scores }: { scores: number[] }) {
  const step = (WIDTH - 2 * INSET) / Math.max(scores.length - 1, 1);
  const points = scores.map((score, index) => ({
    x: WIDTH - INSET - (scores.length - 1 - index) * step,
    y: HEIGHT - INSET - (score / 10) * (HEIGHT - 2 * INSET),
  }));
  const label = `Scores: ${scores.map((score) => score.toFixed(1)).join(", ")}`;
  return (
    <svg className="sparkline" viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img">
      <title>{label}</title>
      <rect width={WIDTH} height={HEIGHT} rx="5" />
      <polyline points={points.map(({ x, y }) => `${x},${y}`).join(" ")} />
      {points.map(({ x, y }) => (
        <circle key={x} cx={x} cy={y} r="2" />
      ))}
    </svg>
  );
}
