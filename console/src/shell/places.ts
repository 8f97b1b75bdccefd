import {
  BookOpen,
  Bot,
  Box,
  CalendarClock,
  ChartLine,
  FileUp,
  FlaskConical,
  Goal,
  KeyRound,
  MessagesSquare,
  MoonStar,
  NotebookText,
  Webhook,
  Zap,
} from "lucide-react";

/** The sidebar. `g` and then a place's key goes there. */
export const SECTIONS = [
  {
    title: "Run",
    places: [
      { href: "/start", name: "Quick start", icon: Zap, key: "q" },
      { href: "/sessions", name: "Sessions", icon: MessagesSquare, key: "s" },
      { href: "/deployments", name: "Deployments", icon: CalendarClock, key: "d" },
      { href: "/dreams", name: "Dreams", icon: MoonStar, key: "r" },
    ],
  },
  {
    title: "Configure",
    places: [
      { href: "/agents", name: "Agents", icon: Bot, key: "a" },
      { href: "/environments", name: "Environments", icon: Box, key: "e" },
      { href: "/vaults", name: "Vaults", icon: KeyRound, key: "v" },
      { href: "/memory", name: "Memory", icon: NotebookText, key: "m" },
      { href: "/skills", name: "Skills", icon: BookOpen, key: "i" },
      { href: "/uploads", name: "Uploads", icon: FileUp, key: "u" },
      { href: "/webhooks", name: "Webhooks", icon: Webhook, key: "w" },
    ],
  },
  {
    title: "Measure",
    places: [
      { href: "/sprints", name: "Sprints", icon: Goal, key: "p" },
      { href: "/evals", name: "Evals", icon: FlaskConical, key: "l" },
      { href: "/history", name: "History", icon: ChartLine, key: "h" },
    ],
  },
];

export const PLACES = SECTIONS.flatMap((section) => section.places);
