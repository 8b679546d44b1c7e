import { Fault } from "../../protocol/fault.js";
import type { Check } from "../platform/service.js";
import { formatDuration } from "../platform/text/format.js";
import type { Delivery } from "./delivery.js";
import type { Channel } from "./link/channel.js";
import { HubClient, retryCodes } from "./uplink/hub-client.js";
import type { Uplink } from "./uplink/uplink.js";

const toleratedSkewMs = 60_000;
/** One for each thing that a refusal can teach: the hub's time, and which secret it has. */
const mostRetries = 2;

async function probe(uplink: Uplink, channel: Channel, retries = mostRetries): Promise<Fault | undefined> {
  try {
    await uplink.sender.probe(channel, new AbortController().signal);
    return undefined;
  } catch (error) {
    const fault = Fault.from(error);
    return retries > 0 && Object.values(retryCodes).includes(fault.code) ? probe(uplink, channel, retries - 1) : fault;
  }
}

/** Sends the hub one empty request over each link that policy allows now. */
export async function examineUplink(delivery: Delivery, uplink: Uplink): Promise<Check[]> {
  if (!uplink.settings.enabled) return [{ subject: "hub", ok: true, message: "Not tried: network sync is off." }];
  const { hub } = delivery.identity;
  const checks: Check[] = [];
  let answered = false;
  for (const { channel } of await uplink.routed()) {
    const { link } = channel;
    const subject = uplink.links.named.length > 1 ? `hub by ${link.name}` : "hub";
    const hold = link.hold();
    const fault = hold ? undefined : await probe(uplink, channel);
    if (hold) checks.push({ subject, ok: true, message: `Not tried. ${hold.message}` });
    else if (fault) checks.push({ subject, ok: false, message: fault.message, remedy: fault.remedy });
    else {
      answered = true;
      checks.push({ subject, ok: true, message: `${hub.id} answers at ${link.url}, and takes these credentials.` });
    }
  }
  // An Arc hub does not tell its time.
  const offsetMs = answered && hub.protocol !== "arc" ? (await HubClient.open(delivery, false)).clockOffsetMs : 0;
  if (Math.abs(offsetMs) <= toleratedSkewMs) return checks;
  const message = `It is ${formatDuration(Math.abs(offsetMs))} ${offsetMs > 0 ? "behind" : "ahead of"} the hub's.`;
  const remedy = "Delivery works, but schedules and readings go by this clock. Run `timedatectl set-ntp true`.";
  return [...checks, { subject: "clock", ok: false, message, remedy }];
}
