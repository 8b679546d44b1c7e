import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { freePort } from "../../harness/processes.js";
import type { Site } from "../../harness/site.js";
import { startServer, type Tool } from "./peer.js";

interface Device {
  home: string;
  id: string;
  port: number;
  guiPort: number;
}

const apiKey = "bench";
// It must talk to its one peer and to nothing else.
const options = {
  globalAnnounceEnabled: false,
  localAnnounceEnabled: false,
  relaysEnabled: false,
  natEnabled: false,
  stunKeepaliveStartS: 0,
  urAccepted: -1,
  crashReportingEnabled: false,
  autoUpgradeIntervalH: 0,
  startBrowser: false,
  setLowPriority: false,
  reconnectionIntervalS: 5,
};

const elements = (values: object): string =>
  Object.entries(values)
    .map(([name, value]) => `<${name}>${value}</${name}>`)
    .join("");

async function newDevice(home: string): Promise<Device> {
  execFileSync("syncthing", ["generate", "--home", home], { stdio: "ignore" });
  const id = /<device id="([^"]+)"/.exec(fs.readFileSync(`${home}/config.xml`, "utf8"))?.[1] ?? "";
  return { home, id, port: await freePort(), guiPort: await freePort() };
}

async function start(
  site: Site,
  own: Device,
  other: Device,
  otherPort: number | undefined,
  compression: string,
): Promise<void> {
  const version = /<configuration version="(\d+)"/.exec(fs.readFileSync(`${own.home}/config.xml`, "utf8"))?.[1];
  // Only the sender dials, so that every byte crosses the link.
  const address = otherPort ? `tcp://127.0.0.1:${otherPort}` : "dynamic";
  const config = `<configuration version="${version}">
    <device id="${own.id}"></device>
    <device id="${other.id}" compression="${compression}">${elements({ address })}</device>
    <gui enabled="true" tls="false">${elements({ address: `127.0.0.1:${own.guiPort}`, apikey: apiKey })}</gui>
    <options>${elements({ listenAddress: `tcp://127.0.0.1:${own.port}`, ...options })}</options>
  </configuration>`;
  fs.writeFileSync(`${own.home}/config.xml`, config);
  await startServer(
    site,
    "syncthing",
    ["serve", "--home", own.home, "--no-browser", "--no-restart", "--no-upgrade"],
    own.guiPort,
  );
}

async function rest(device: Device, route: string, body?: object): Promise<string> {
  const init = { method: body ? "POST" : "GET", headers: { "x-api-key": apiKey }, body: JSON.stringify(body) };
  return (await fetch(`http://127.0.0.1:${device.guiPort}/rest/${route}`, init)).text();
}

/** Two running, connected Syncthings. The clock starts when the sender is given the folder. It does fsync. */
export const syncthing: Tool = {
  name: "Syncthing",
  program: "syncthing",
  async prepare({ site, source, kind, through }) {
    const [sender, receiver] = [await newDevice(site.path("sender")), await newDevice(site.path("receiver"))];
    const compression = kind === "slow link" ? "always" : "never";
    const target = site.path("in");
    const files = fs
      .readdirSync(source, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile()).length;
    const folder = {
      id: "bench",
      devices: [{ deviceID: sender.id }, { deviceID: receiver.id }],
      fsWatcherEnabled: false,
    };
    const tuning = {
      copiers: 32,
      maxConcurrentWrites: 16,
      pullerMaxPendingKiB: 65536,
      pullerDelayS: 0,
      scanProgressIntervalS: -1,
    };
    await start(site, receiver, sender, undefined, compression);
    await rest(receiver, "config/folders", { ...folder, ...tuning, path: target, type: "receiveonly" });
    await start(site, sender, receiver, await through(receiver.port), compression);
    while (!(await rest(sender, "system/connections")).includes('"connected": true')) await setTimeout(100);
    site.onClose(() => fs.rmSync(`${source}/.stfolder`, { recursive: true, force: true }));
    return {
      target,
      async send(signal) {
        await rest(sender, "config/folders", { ...folder, ...tuning, path: source, type: "sendonly" });
        while (JSON.parse(await rest(receiver, "db/status?folder=bench")).localFiles < files) {
          await setTimeout(200, undefined, { signal });
        }
      },
    };
  },
};
