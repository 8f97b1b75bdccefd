import { useKeys } from "../shell/useKeys";

/** `j` and `k` move through a list, from the `current` index or else from its end. */
export function useStepKeys<T>(items: readonly T[], current: number, choose: (item: T) => void) {
  useKeys((key) => {
    const step = key === "j" ? 1 : key === "k" ? -1 : 0;
    const item = step ? items[current < 0 ? items.length - 1 : current + step] : undefined;
    if (item) choose(item);
    return step !== 0;
  });
}
