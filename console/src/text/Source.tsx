/** A comment, a string or a keyword, in the languages of the console's own examples. */
const TOKEN = /((?:#|\/\/) .*|"(?:[^"\\\n]|\\.)*"|\b(?:import|from|const|await|new|for|of|in|if|with|as|break)\b)/;

export function Source({ text }: { text: string }) {
  const look = (token: string) => (token.startsWith('"') ? "string" : /^\w/.test(token) ? "keyword" : "comment");
  return (
    <div className="code source">
      <pre>
        {text.split(TOKEN).map((piece, index) => (
          <span key={index} className={index % 2 ? look(piece) : undefined}>
            {piece}
          </span>
        ))}
      </pre>
    </div>
  );
}
