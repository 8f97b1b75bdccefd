import { useState } from "react";

const NAME = "reinsman.theme";
const THEMES = ["system", "light", "dark"] as const;
type Theme = (typeof THEMES)[number];

const stored = () => THEMES.find((theme) => theme === localStorage.getItem(NAME)) ?? "system";

document.documentElement.dataset.theme = stored();

/** The theme, and a function that goes on to the next. */
export function useTheme(): [Theme, () => void] {
  const [theme, setTheme] = useState(stored);
  const next = THEMES[THEMES.indexOf(theme) + 1] ?? "system";
  const advance = () => {
    localStorage.setItem(NAME, next);
    document.documentElement.dataset.theme = next;
    setTheme(next);
  };
  return [theme, advance];
}
