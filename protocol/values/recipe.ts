/** How to write one or more files again, byte for byte. */
export interface Recipe {
  /** The ID of the frozen writer that made them. */
  writer: number;
  /** Their columns. A link sends this once, and from then on only its `schemaId`. */
  schema: Uint8Array;
  /** Their rows, coded. */
  values: Uint8Array;
}

export const writerIds = { large: 1, small: 2 } as const;

export type WriterId = (typeof writerIds)[keyof typeof writerIds];

/** The most that a recipe may hold. The small writer's limits are low enough for a daemon to do the work itself. */
export const recipeLimits: Record<WriterId, { weight: number; fileBytes: number; files: number }> = {
  [writerIds.large]: { weight: 24 << 20, fileBytes: 32 << 20, files: 1000 },
  [writerIds.small]: { weight: 512 << 10, fileBytes: 4 << 20, files: 1000 },
};

/** Nor may its rows weigh more than this for each byte that its files declare. */
export const weightPerByte = 1024;
