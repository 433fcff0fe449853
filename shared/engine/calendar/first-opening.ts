import type { Span } from "./wall-clock.ts";

/** An open span that holds `time`, or else the next one. */
type Opening = (time: number) => Span | undefined;

interface Next extends Span {
  opening: Opening;
}

function nextOf(opening: Opening, time: number): Next {
  const { start = Infinity, end = Infinity } = opening(time) ?? {};
  return { start, end, opening };
}

/** In a binary heap with the earliest start on top. */
function replaceTop(heap: Next[], next: Next): void {
  const startAt = (index: number): number => heap[index]?.start ?? Infinity;
  for (let hole = 0; ; ) {
    const left = 2 * hole + 1;
    const child = startAt(left + 1) < startAt(left) ? left + 1 : left;
    const earlier = heap[child];
    if (!earlier || earlier.start >= next.start) {
      heap[hole] = next;
      return;
    }
    heap[hole] = earlier;
    hole = child;
  }
}

/** The earliest of several. A search walks forwards through a year of them, so only those that ended are asked again. */
export function firstOpening(openings: Opening[]): Opening {
  let heap: Next[] = [];
  let askedAt = Infinity;
  return (time: number): Span | undefined => {
    if (time < askedAt) heap = openings.map((opening) => nextOf(opening, time)).sort((a, b) => a.start - b.start);
    askedAt = time;
    for (let top = heap[0]; top && top.start < Infinity; top = heap[0]) {
      if (top.end > time) return { start: top.start, end: top.end };
      replaceTop(heap, nextOf(top.opening, time));
    }
    return undefined;
  };
}
