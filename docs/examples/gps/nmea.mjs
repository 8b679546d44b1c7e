// Turns RMC sentences into positions. A line that throws is quarantined with the message.

function degrees(text, hemisphere) {
  const value = Math.floor(text / 100) + (text % 100) / 60;
  return Number(("SW".includes(hemisphere) ? -value : value).toFixed(6));
}

export function row({ line }) {
  if (!/^\$..RMC,/.test(line)) return;
  const [body, checksum] = line.slice(1).split("*");
  const sum = Buffer.from(body).reduce((all, byte) => all ^ byte, 0);
  if (sum !== Number.parseInt(checksum, 16)) throw new Error("the checksum is wrong");
  const [, clock, status, latitude, north, longitude, east, knots, , date] = body.split(",");
  if (status !== "A") return;
  return {
    time: `${date.replace(/(..)(..)(..)/, "20$3-$2-$1")}T${clock.replace(/(..)(..)/, "$1:$2:")}Z`,
    latitude: degrees(latitude, north),
    longitude: degrees(longitude, east),
    knots: knots === "" ? null : Number(knots),
  };
}
