import { LogOut, Menu, Monitor, Moon, Sun } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { signOut } from "../api/key";
import { Boundary } from "../ui/Boundary";
import { IconButton } from "../ui/Button";
import { SECTIONS } from "./places";
import { Shortcuts } from "./Shortcuts";
import { useTheme } from "./theme";

const THEME_ICONS = { system: Monitor, light: Sun, dark: Moon };

export function Shell({ children }: { children: ReactNode }) {
  const [location] = useLocation();
  const [theme, nextTheme] = useTheme();
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  const page = location.split("/", 3).join("/");
  // The keyboard goes on from a new page, and need not pass the sidebar again.
  useEffect(() => {
    if (page && !main.current?.contains(document.activeElement)) main.current?.focus();
  }, [page]);
  return (
    <div className="shell">
      <button type="button" className="button skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <header className="sidebar" data-open={isMenuOpen}>
        <div className="row">
          <Brand />
          <span className="menu-toggle">
            <IconButton
              icon={Menu}
              label="Menu"
              repeats
              aria-expanded={isMenuOpen}
              onClick={() => setMenuOpen(!isMenuOpen)}
            />
          </span>
        </div>
        <nav aria-label="Main">
          {SECTIONS.map(({ title, places }) => (
            <section key={title}>
              <h2>{title}</h2>
              {places.map(({ href, name, icon: Icon }) => (
                <Link
                  key={href}
                  href={href}
                  aria-current={location.startsWith(href) && "page"}
                  onClick={() => setMenuOpen(false)}
                >
                  <Icon /> {name}
                </Link>
              ))}
            </section>
          ))}
        </nav>
        <div className="row utilities">
          <IconButton icon={THEME_ICONS[theme]} label={`Theme: ${theme}`} repeats onClick={nextTheme} />
          <Shortcuts />
          <span className="grow" />
          <IconButton icon={LogOut} label="Sign out" onClick={() => signOut()} />
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        <Boundary key={page}>{children}</Boundary>
      </main>
    </div>
  );
}

export function Brand() {
  return (
    <span className="brand">
      <img src={`${import.meta.env.BASE_URL}icon.svg`} alt="" /> reinsman
    </span>
  );
}
