/** Does the work for a few items at a time. After a failure it starts no more, and waits for those under way. */
export async function eachAtOnce<T>(items: Iterable<T>, work: (item: T) => Promise<unknown>, width = 8): Promise<void> {
  const shared = (function* () {
    yield* items;
  })();
  const results = await Promise.allSettled(
    Array.from({ length: width }, async () => {
      for (const item of shared) await work(item);
    }),
  );
  for (const result of results) if (result.status === "rejected") throw result.reason;
}
