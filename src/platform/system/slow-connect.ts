import net from "node:net";

// Node gives each of a name's addresses but the last 250 ms, which is less than a satellite's round trip. Every
// client in the process connects through this default: HTTP, MQTT and the database drivers.
net.setDefaultAutoSelectFamilyAttemptTimeout(Math.max(5000, net.getDefaultAutoSelectFamilyAttemptTimeout()));
