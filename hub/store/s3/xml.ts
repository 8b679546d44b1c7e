// S3's replies are flat enough to need no parser: no element that is read here has attributes or holds its own kind.
const entities: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

/** The markup inside each element of a name. */
export function elementsIn(xml: string, name: string): string[] {
  return [...xml.matchAll(new RegExp(`<${name}>(.*?)</${name}>`, "gs"))].map(([, inner = ""]) => inner);
}

/** The text of each element of a name. */
export function tagsIn(xml: string, name: string): string[] {
  return elementsIn(xml, name).map((inner) =>
    inner.replace(/&(#?)(\w+);/g, (whole, isNumber, code) =>
      isNumber ? String.fromCodePoint(Number(`0${code}`)) : (entities[code] ?? whole),
    ),
  );
}

export const tag = (name: string, text: string | number): string =>
  `<${name}>${String(text).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`)}</${name}>`;
