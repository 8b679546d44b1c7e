// A control is known by what it does, and never by its place on the page.

export const controls = "a[href], button, form, input, select, textarea, summary";

const attributesOf = (element: Element): string[] =>
  [...element.attributes].flatMap(({ name, value }) =>
    /^(href|action|formaction|method|form|name|type|id|data-.*)$/.test(name) ? `${name}=${value}` : [],
  );

/** The same for two controls that do the same. A token against forgery is left out, since each session has its own. */
export function purposeOf(control: Element): string {
  const form = control.closest("form");
  const fixed = [...(form?.querySelectorAll<HTMLInputElement>("[type=hidden]:not([name=csrf])") ?? [])];
  return JSON.stringify([
    control.tagName,
    attributesOf(control),
    control.matches("button, [type=checkbox], [type=radio]") && control.getAttribute("value"),
    control.matches("summary") && control.textContent,
    form && attributesOf(form),
    fixed.map(({ name, value }) => [name, value]),
  ]);
}

type Field = HTMLInputElement | HTMLTextAreaElement;

const fieldsIn = (root: ParentNode): Field[] => [
  ...root.querySelectorAll<Field>(
    "textarea, input:not([type=hidden], [type=password], [type=file], [type=checkbox], [type=radio])",
  ),
];

/** What has been typed into fields, by their purpose. */
export function typedText(root: ParentNode): Record<string, string> {
  const changed = fieldsIn(root).filter(({ value, defaultValue }) => value !== defaultValue);
  return Object.fromEntries(changed.map((field) => [purposeOf(field), field.value]));
}

export function retype(root: ParentNode, typed: Record<string, string>): void {
  for (const field of fieldsIn(root)) {
    const text = typed[purposeOf(field)];
    if (text !== undefined && text !== field.value) field.value = text;
  }
}
