import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";

const certificateProblem = /CERT|SELF_SIGNED|UNABLE_TO_(GET|VERIFY)|ERR_TLS|ERR_SSL|^EPROTO$/;

/** The fault for a failed request, if TLS was the cause. `suspects` names the settings to check. */
export function tlsFault(url: string, cause: unknown, suspects: string): Fault | undefined {
  if (!certificateProblem.test(codeOf(cause) ?? "")) return undefined;
  if (/wrong version number/.test(messageOf(cause))) {
    const remedy = "Set tls.cert and tls.key on the hub, or use http:// in the URL.";
    return new Fault("unavailable", "not_tls", `${url} does not speak TLS.`, remedy, { cause });
  }
  const message = `${url} did not prove that it is the hub: ${messageOf(cause)}.`;
  const remedy = `Check ${suspects} and this device's clock. A captive portal also causes this.`;
  return new Fault("unavailable", "bad_certificate", message, remedy, { cause });
}
