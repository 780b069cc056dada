// Which part of a drawing its frame shows: all of it, until someone moves or zooms.

import { useLayoutEffect, useRef, useState } from "../../vendor/preact.js";

const MARGIN = 20;
const READABLE = 0.6;
const [SMALLEST, LARGEST] = [0.05, 2];
const STEP = 60;
const MOVES = { ArrowLeft: [STEP, 0], ArrowRight: [-STEP, 0], ArrowUp: [0, STEP], ArrowDown: [0, -STEP] };

export function useSize(element) {
  const [size, setSize] = useState(null);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect: { width, height } }]) => {
      if (width) setSize({ width, height });
    });
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return size;
}

export const scaleToFit = (drawing, frame) =>
  Math.min(1, (frame.width - 2 * MARGIN) / drawing.width, (frame.height - 2 * MARGIN) / drawing.height);

/** A drawing that is too large for `least` shows its start. */
function fitted(drawing, frame, least) {
  const scale = Math.max(least, scaleToFit(drawing, frame));
  const [x, y] = [(frame.width - drawing.width * scale) / 2, (frame.height - drawing.height * scale) / 2];
  const sideways = drawing.direction === "LR";
  return { scale, x: sideways ? Math.max(MARGIN, x) : x, y: sideways ? y : Math.max(MARGIN, y) };
}

export function useView(drawing, frame) {
  const [chosen, choose] = useState(null);
  const grip = useRef(null);
  const view = chosen ?? (frame ? fitted(drawing, frame, READABLE) : { x: 0, y: 0, scale: 1 });
  const move = (x, y) => choose({ ...view, x: view.x + x, y: view.y + y });
  const fit = () => choose(scaleToFit(drawing, frame) < READABLE ? fitted(drawing, frame, SMALLEST) : null);

  function zoom(factor, x = frame.width / 2, y = frame.height / 2) {
    const scale = Math.min(LARGEST, Math.max(SMALLEST, view.scale * factor));
    const ratio = scale / view.scale;
    choose({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
  }

  function reveal(box) {
    const gap = (start, length, room) => Math.max(MARGIN - start, Math.min(0, room - MARGIN - start - length));
    const x = gap(view.x + box.x * view.scale, box.width * view.scale, frame.width);
    const y = gap(view.y + box.y * view.scale, box.height * view.scale, frame.height);
    if (Math.abs(x) + Math.abs(y) > 1) move(x, y);
  }

  const handlers = {
    onKeyDown(event) {
      const zooms = { "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), 0: fit };
      const act = MOVES[event.key] ? () => move(...MOVES[event.key]) : zooms[event.key];
      if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      act();
    },
    onWheel(event) {
      if (!event.ctrlKey && !event.metaKey) return; // the page scrolls
      event.preventDefault();
      const { left, top } = event.currentTarget.getBoundingClientRect();
      zoom(Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
    },
    onPointerDown(event) {
      if (event.button || event.target.closest("button, a")) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      grip.current = { x: event.clientX - view.x, y: event.clientY - view.y };
    },
    onPointerMove({ clientX, clientY }) {
      if (grip.current) choose({ ...view, x: clientX - grip.current.x, y: clientY - grip.current.y });
    },
    onLostPointerCapture: () => (grip.current = null),
  };
  return { view, zoom, fit, reveal, handlers };
}
