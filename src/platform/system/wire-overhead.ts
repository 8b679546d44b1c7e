/** Packet headers and acknowledgements add about 6% to a stream, and a request or handshake a fixed amount. */
export const wireOverhead = { ratio: 1.06, request: 200, "http:": 400, "https:": 6000, resumed: 1800 };
