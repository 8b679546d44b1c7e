// Apart from fault.ts, so that a command which meets no error need not load zod.
import { z } from "zod";
import { type FaultBody, faultKinds } from "./fault.js";

export const faultBody = z.looseObject({
  kind: z.enum(faultKinds),
  code: z.string(),
  message: z.string(),
  remedy: z.string(),
}) satisfies z.ZodType<FaultBody>;
