// What hubward-upgrade.service runs, as root. The build makes it one file that needs only Node.
import { Places } from "../handover.js";
import { Installer } from "./installer.js";
import { realMachine } from "./machine.js";

const seconds = Number(process.env.READY_WITHIN_SEC);
// The spoke's user must be able to read the progress.
process.umask(0o022);
await new Installer({
  places: new Places("/", "/var/lib/hubward-spoke"),
  machine: realMachine,
  readyWithinMs: 1000 * (seconds > 0 ? seconds : 900),
  log: console.log,
}).run();
