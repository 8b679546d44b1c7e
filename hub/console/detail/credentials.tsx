// The actions that change whether, and with which secret, a spoke may deliver.
import { formatBytes, formatDuration, plural } from "../../../src/platform/text/format.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { type Enrolled, type SpokeView, spokesRoute } from "../../fleet/registry/module.js";
import type { Fields, Plan } from "../action.js";
import { done } from "../outcome.js";
import { HubAddress, joinPage } from "../pages/enrol.js";
import { type ConsoleApp, link, type Page, spokeLink } from "../visit.js";
import { addSpokeAction } from "./frame.js";

export const registeredRoute = (id: string): string => `${spokesRoute}/${encodeURIComponent(id)}`;

const send = <T,>(c: Page, id: string, verb: string, body?: object): Promise<T> =>
  c.var.client.call("POST", `${registeredRoute(id)}/${verb}`, body);

const keepsItsData = "The device keeps its data meanwhile, and delivers it afterwards.";

/** The actions that end in a join command. */
const joining = { tab: "manage", asks: ["url"] };
const askAddress = (spoke: SpokeHealth, { url = spoke.url }: Fields): Plan["more"] => <HubAddress url={url} />;

/** The hub can pass a new secret only to a device whose key it has. */
function planRotation({ spoke_id: id, key_fingerprint, last_route, secret_pending }: SpokeHealth): Plan {
  const plan = { title: `Rotate the secret of ${id}?`, button: "Rotate", basis: key_fingerprint ?? "" };
  if (key_fingerprint) {
    const effects = [
      "The new secret reaches the device at its next contact, or with the ack of its next drive.",
      `The old ${secret_pending ? "ones work" : "one works"} until then, so nobody has to visit the device.`,
    ];
    return { ...plan, effects };
  }
  const [why, mending] =
    last_route === "arc"
      ? ["is an Arc spoke", "given the new secret by hand"]
      : ["has not delivered yet", "given the new join command"];
  return {
    ...plan,
    warning: `${id} ${why}, so the hub cannot pass it the new secret. A device that has the old one is locked out until it is ${mending}.`,
    effects: ["The old secret, and any join command that holds it, stop working at once.", keepsItsData],
  };
}

function lossesOf({ missing, missing_bytes, unseen_entries, holds = [] }: SpokeHealth): string[] {
  const buffered = holds.filter(({ reason }) => reason === "buffered");
  return [
    missing > 0 && `${plural(missing, "artifact")} (${formatBytes(missing_bytes)})`,
    unseen_entries > 0 && plural(unseen_entries, "ledger entry", "ledger entries"),
    buffered.length > 0 && "the rows in its write buffer",
  ].flatMap((loss) => loss || []);
}

function lastHeard({ last_seen_at }: SpokeHealth, now: number): string[] {
  return last_seen_at ? [`It was last heard from ${formatDuration(now - Date.parse(last_seen_at))} ago.`] : [];
}

export function addCredentialActions(app: ConsoleApp): void {
  const one = `${spokesRoute}/:id`;

  async function rotate(c: Page, spoke: SpokeHealth, url: string | undefined, revoke: boolean): Promise<Response> {
    const enrolled = await send<Enrolled & { overlaps: boolean }>(c, spoke.spoke_id, "rotate", { url, revoke });
    const lead = enrolled.overlaps
      ? "The device takes it up by itself, and the old one works until then. To hand it over sooner, run this there."
      : "The old secret has stopped working. The device cannot deliver until you run this there.";
    const secret = spoke.last_route === "arc" ? enrolled.secret : undefined;
    return joinPage(c, `${spoke.spoke_id} has a new secret`, lead, enrolled, secret);
  }

  addSpokeAction(app, "rotate", {
    ...joining,
    needs: ["POST", `${one}/rotate`],
    plan: (spoke, fields) => ({ ...planRotation(spoke), more: askAddress(spoke, fields) }),
    run: (c, spoke, { url }) => rotate(c, spoke, url, false),
  });

  addSpokeAction(app, "revoke", {
    ...joining,
    needs: ["POST", `${one}/rotate`],
    plan: (spoke, fields) => ({
      title: `Revoke the secret of ${spoke.spoke_id}?`,
      warning: "The device is locked out until somebody runs the new join command on it.",
      effects: [
        "Every secret that it has had stops working at once, also on drives that are on their way.",
        keepsItsData,
      ],
      button: "Revoke",
      more: askAddress(spoke, fields),
    }),
    run: (c, spoke, { url }) => rotate(c, spoke, url, true),
  });

  addSpokeAction(app, "replace", {
    ...joining,
    needs: ["POST", `${one}/replace`],
    plan(spoke, fields, c) {
      const losses = lossesOf(spoke);
      return {
        title: `Replace the device of ${spoke.spoke_id}?`,
        warning: "The present device is refused for good, and so are its drives. Import those first.",
        effects: [
          ...lastHeard(spoke, c.var.now),
          losses.length > 0
            ? `What it has not delivered will be listed as lost: ${losses.join(", ")}.`
            : "It has delivered all that the hub knows of.",
          "Its data, runs and labels stay, and you get the join command for the new device.",
        ],
        button: "Replace",
        basis: [spoke.key_fingerprint, spoke.missing, spoke.unseen_entries].join(),
        more: askAddress(spoke, fields),
      };
    },
    async run(c, { spoke_id: id, lost: before }, { url }) {
      const enrolled = await send<Enrolled & Pick<SpokeView, "lost">>(c, id, "replace", { url });
      const lost = enrolled.lost > before ? `, with ${plural(enrolled.lost - before, "artifact")} listed as lost` : "";
      const lead = `The old device is refused from now on${lost}. Run this on the new one.`;
      return joinPage(c, `${id} waits for its new device`, lead, enrolled);
    },
  });

  addSpokeAction(app, "disable", {
    needs: ["POST", `${one}/disable`],
    tab: "manage",
    plan: ({ spoke_id, relay }) => ({
      title: `Disable ${spoke_id}?`,
      warning: `Its deliveries are refused until you enable it${relay ? ", with those of every spoke that it relays" : ""}.`,
      effects: [keepsItsData, "Its health is not checked, and queries do not wait for it."],
      button: "Disable",
    }),
    async run(c, { spoke_id }) {
      await send(c, spoke_id, "disable");
      return `${spoke_id} is disabled, and its deliveries are refused.`;
    },
  });

  app.post("/spokes/:id/enable", async (c) => {
    const id = c.req.param("id");
    await send(c, id, "enable");
    return done(c, spokeLink(id, "manage"), `${id} is enabled, and its deliveries are taken again.`);
  });

  addSpokeAction(app, "remove", {
    needs: ["DELETE", one],
    tab: "manage",
    plan(spoke, _, c) {
      const losses = lossesOf(spoke);
      return {
        title: `Remove ${spoke.spoke_id}?`,
        warning: "Its secret and token stop working for good, and its name and labels are forgotten.",
        effects: [
          ...lastHeard(spoke, c.var.now),
          ...(losses.length > 0 ? [`What it has not delivered cannot arrive: ${losses.join(", ")}.`] : []),
          `Its ledger and what the hub holds (${plural(spoke.held, "artifact")}) stay, and so do its rows in the tables.`,
        ],
        button: "Remove",
      };
    },
    async run(c, { spoke_id }) {
      await c.var.client.call("DELETE", registeredRoute(spoke_id));
      return done(c, link(), `${spoke_id} is removed. Its files and its ledger stay on the hub.`);
    },
  });
}
