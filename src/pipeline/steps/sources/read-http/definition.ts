import { z } from "zod";
import { duration, size } from "../../../../platform/settings/units.js";
import { formatName, scalarText, someOf } from "../../../definition/options.js";
import type { StepDefinition } from "../../../step.js";
import { onlyWhatApplies, reading } from "../reading-options.js";

const paging = () =>
  z
    .strictObject({
      next: z.string().min(1).optional().describe("The path in the body of the next page's cursor or URL"),
      param: z.string().min(1).optional().describe("The query parameter that takes the cursor or page number"),
      first: z.int().optional().describe("The first page's number, where pages are numbered"),
      resume: z.boolean().optional().describe("Go on from the last page in the next run"),
    })
    .refine(
      ({ next, param, first }) => (first === undefined ? !param || next : param && !next),
      "needs `next` (with `param` for a cursor), or `param` and `first`",
    )
    .refine(({ first, resume }) => !(resume && first !== undefined), "cannot resume numbered pages; use `since`");

const options = z.lazy(() =>
  z
    .strictObject({
      url: z.url({ protocol: /^https?$/, error: "must be a URL that starts with http:// or https://" }),
      query: someOf(scalarText).optional(),
      headers: someOf(
        scalarText.refine((text) => /^[\t -~]*$/.test(text), "must be plain ASCII on one line"),
      ).optional(),
      format: formatName("stream").default("json"),
      page: paging().optional(),
      since: z.strictObject({ column: scalarText, param: z.string().min(1), start: scalarText.optional() }).optional(),
      max_pages: z.int().min(1).default(1000),
      max_body: size.prefault("16MiB"),
      timeout: duration.prefault("60s"),
      ...reading(),
    })
    .superRefine((options, context) => {
      onlyWhatApplies(options, options.format, context);
      const { page, since, format } = options;
      if (page?.resume && since)
        context.addIssue({ code: "custom", path: ["since"], message: "cannot be used with page.resume" });
      if ((page?.next || page?.resume) && format !== "json")
        context.addIssue({ code: "custom", path: ["page"], message: "needs format json for `next` and `resume`" });
    }),
);
export type ReadHttpOptions = z.output<typeof options>;

export const readHttp: StepDefinition<ReadHttpOptions> = {
  name: "read_http",
  summary: "Pages through a REST API.",
  inputs: 0,
  shorthand: "url",
  options,
  implementation: new URL("./read-http.js", import.meta.url),
  reaches: ({ url }) => [{ url }],
};
