// Reading a chart by pointer or by keyboard, and dragging across it to zoom.
import type { Window } from "../../chart/shape.js";
import type { Frame } from "./plot.js";

export interface Cursor {
  frame(): Frame;
  /** The times that the arrow keys stop at, in order. */
  stops(): number[];
  /** With `until`, a stretch is being chosen. */
  point(time?: number, until?: number): void;
  zoom(window: Window): void;
}

const leastDragPixels = 8;

export function followCursor(svg: SVGElement, cursor: Cursor): void {
  let [at, pressedX]: (number | undefined)[] = [];
  const xOf = (event: PointerEvent): number => event.clientX - svg.getBoundingClientRect().left;
  const timeAt = (x: number): number => cursor.frame().timeAt(x);
  const moveTo = (time?: number): void => {
    at = time;
    cursor.point(time);
  };
  const leave = (): void => {
    pressedX = undefined;
    moveTo();
  };

  svg.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pressedX = xOf(event);
    svg.setPointerCapture(event.pointerId);
    moveTo(timeAt(pressedX));
  });
  svg.addEventListener("pointermove", (event) => {
    if (pressedX === undefined) moveTo(timeAt(xOf(event)));
    else cursor.point(timeAt(pressedX), timeAt(xOf(event)));
  });
  svg.addEventListener("pointerup", (event) => {
    const [start, end] = [pressedX ?? xOf(event), xOf(event)];
    pressedX = undefined;
    const [from, to] = [timeAt(Math.min(start, end)), timeAt(Math.max(start, end))];
    if (Math.abs(end - start) >= leastDragPixels && from < to) cursor.zoom({ from, to });
  });
  // A finger leaves as soon as it is lifted, and its reading should stay.
  svg.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && leave());
  svg.addEventListener("pointercancel", leave);
  svg.addEventListener("blur", leave);
  svg.addEventListener("keydown", (event) => {
    const [stops, stride] = [cursor.stops(), event.shiftKey ? 20 : 1];
    const targets: Record<string, number | undefined> = {
      ArrowLeft: stops.filter((time) => time < (at ?? Infinity)).at(-stride) ?? stops[0],
      ArrowRight: stops.filter((time) => time > (at ?? -Infinity)).at(stride - 1) ?? stops.at(-1),
      Home: stops[0],
      End: stops.at(-1),
      Escape: undefined,
    };
    if (!Object.hasOwn(targets, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    moveTo(targets[event.key]);
  });
}
