import { expect, test } from "vitest";
import { formatOf, mistakeIn } from "./destination.js";

test.each([
  ["https://hooks.slack.com/services/T0/B0/x", "slack"],
  ["https://acme.webhook.office.com/webhookb2/a@b/IncomingWebhook/c/d", "teams"],
  ["https://prod-1.westeurope.logic.azure.com:443/workflows/a/triggers/manual/paths/invoke?sig=x", "teams"],
  ["https://a.b.environment.api.powerplatform.com/powerautomate/automations/direct/workflows/a/triggers", "teams"],
  ["https://chat.example/sub/hooks/abcdefghij0123456789klmnop", "mattermost"],
  ["https://alerts.example/hooks/hubward", "json"],
  ["https://hooks.slack.com.example/services/hubward", "json"],
  ["smtps://mail.example", "mail"],
])("%s takes %s", (url, format) => {
  expect(formatOf({ url })).toBe(format);
});

test("mail needs both addresses, and its URL carries no options", () => {
  const mail = { url: "smtp://mail.example", from: "a@b", to: "c@d" };
  const changes = [{}, { to: undefined }, { url: "smtp://m?sendmail=true" }, { password: "x" }, { url: "http://m/" }];
  expect(changes.map((change) => mistakeIn({ ...mail, ...change })?.[0])).toEqual([
    undefined,
    "to",
    "url",
    "url",
    "to",
  ]);
});

test("a webhook that has a secret keeps its JSON, though its path is like Mattermost's", () => {
  expect(formatOf({ url: "https://own.example/hooks/abcdefghij0123456789klmnop", secret: "s" })).toBe("json");
});
