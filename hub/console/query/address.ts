/** Proxies limit the length of an address, and signing in wraps it in another. */
const longestAddress = 2000;

/** The Query page with these fields filled in, unless that is too long for an address. */
export function queryAddress(fields: Record<string, string | undefined>): string | undefined {
  const given = Object.entries(fields).filter((field): field is [string, string] => !!field[1]);
  const address = `/console/query?${new URLSearchParams(given)}`;
  return address.length <= longestAddress ? address : undefined;
}
