import { QueryClient, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { useRef } from "react";
import { ApiError, get, isMissing, type Params } from "./client";
import { onKeyChange } from "./key";
import type { Paged } from "./types";

export const cache = new QueryClient({
  defaultOptions: {
    // The server is often on this machine, so being offline says nothing about it.
    queries: {
      networkMode: "always",
      retry: (tries, error) => tries < 1 && error instanceof ApiError && error.mayPass,
    },
    mutations: { networkMode: "always" },
  },
});

// Another key may open another workspace.
onKeyChange(() => cache.clear());

interface Freshness {
  refetchInterval?: number | ((query: { state: { error: Error | null } }) => number | false);
  staleTime?: number;
  gcTime?: number;
  enabled?: boolean;
}

export const LIVE: Freshness = { refetchInterval: ({ state }) => !isMissing(state.error) && 3000 };

export function useGet<T>(path: string, params: Params = {}, freshness: Freshness = {}) {
  return useQuery({ queryKey: [path, params], queryFn: ({ signal }) => get<T>(path, params, signal), ...freshness });
}

/** A list, a page at a time. */
export function useList<T>(path: string, params: Params = {}, freshness: Freshness = {}) {
  return useInfiniteQuery({
    queryKey: [path, params, "pages"],
    queryFn: ({ pageParam, signal }) => get<Paged<T>>(path, { limit: 50, ...params, page: pageParam }, signal),
    initialPageParam: "",
    getNextPageParam: (page) => page.next_page,
    select: ({ pages }) => pages.flatMap((page) => page.data),
    ...freshness,
  });
}

export type List<T> = ReturnType<typeof useList<T>>;

/** A whole list, to choose from. */
export function useAll<T>(path: string, params: Params = {}) {
  return useQuery({
    queryKey: [path, params, "all"],
    queryFn: async ({ signal }) => {
      const items: T[] = [];
      for (let page: string | null = ""; page !== null; ) {
        const more: Paged<T> = await get(path, { ...params, limit: 100, page }, signal);
        items.push(...more.data);
        page = more.next_page;
      }
      return items;
    },
  });
}

/** A change, which does not start again while it is under way. After it, all that is on show is read again. */
export function useAction<Input = void, Result = unknown>(act: (input: Input) => Promise<Result>) {
  // `isPending` comes only with the next drawing, and a second click may come before that.
  const isUnderWay = useRef(false);
  const onSettled = () => {
    isUnderWay.current = false;
    void cache.invalidateQueries();
  };
  const action = useMutation({ mutationFn: act, gcTime: 0, onSettled });
  const mutate: typeof action.mutate = (...input) => {
    if (isUnderWay.current) return;
    isUnderWay.current = true;
    action.mutate(...input);
  };
  return { ...action, mutate };
}
