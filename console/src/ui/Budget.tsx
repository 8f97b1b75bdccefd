import type { Budget } from "../api/types";
import { Input } from "./Fields";

export const dollarsOf = (budget?: Budget | null) => (budget ? String(Number(budget.max_list_cost.amount) / 100) : "");

export function budgetOf(dollars: string) {
  const amount = String(Math.round(Number(dollars) * 100));
  return dollars ? { type: "limit", max_list_cost: { amount, currency: "USD" } } : null;
}

export function BudgetField({ label = "Budget in dollars" }) {
  return <Input label={label} name="budget" type="number" min="0.01" step="0.01" placeholder="No limit" />;
}
