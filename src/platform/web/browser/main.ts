import { keepLive } from "./live.js";

void keepLive();
