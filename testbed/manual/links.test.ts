import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const root = fileURLToPath(new URL("../../", import.meta.url));
const read = (file) => fs.readFileSync(path.join(root, file), "utf8");
const filesIn = (folder) =>
  fs
    .readdirSync(path.join(root, folder), { recursive: true })
    .map((name) => path.join(folder, name))
    .filter((file) => fs.statSync(path.join(root, file)).isFile());

const pages = [...fs.readdirSync(root), ...filesIn("docs")].filter((file) => file.endsWith(".md"));
const prose = (page) => read(page).replace(/^```.*?^```/gms, "");

/** GitHub's rule: lower case, no punctuation, and a hyphen for each space. */
const anchorsOf = (page) =>
  [...prose(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

/** A page's relative links, as paths from the project's root. */
const linksOf = (page) =>
  [...prose(page).matchAll(/\]\((?!\w+:)([^)#\s]*)(#[^)\s]+)?\)/g)].map(
    ([, file, anchor = ""]) => (file ? path.join(path.dirname(page), file) : page) + anchor,
  );

function exists(target) {
  const [file, anchor] = target.split("#");
  return fs.existsSync(path.join(root, file)) && (!anchor || anchorsOf(file).includes(anchor));
}

test("every relative link in the manual leads to a file and a heading that exist", () => {
  const links = pages.flatMap((page) => linksOf(page).map((target) => ({ page, target })));
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(({ target }) => !exists(target))).toEqual([]);
});

test("the index lists every page", () => {
  const listed = ["docs/README.md", ...linksOf("docs/README.md")];
  expect(pages.filter((page) => page.startsWith("docs/") && !listed.includes(page))).toEqual([]);
});

test("every page that a message, comment or systemd unit names exists", () => {
  const mentions = ["protocol", "src", "spoke", "hub", "testbed", "packaging", "scripts", "systemd"]
    .flatMap(filesIn)
    .flatMap((file) =>
      [...read(file).matchAll(/\b(?:docs|doc\/hubward)\/([\w/-]+\.(?:md|png|svg)(?:#[\w-]+)?)/g)].map(([, page]) => ({
        file,
        target: `docs/${page}`,
      })),
    );
  expect(mentions.length).toBeGreaterThan(10);
  expect(mentions.filter(({ target }) => !exists(target))).toEqual([]);
});
