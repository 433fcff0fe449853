import fc from "fast-check";

const ODD = ["", " ", "\n", "\t", "\0", "\u00a0", "\ud800", "😀", "İ", "٣"];

/** A sample after a few edits, or pieces in any order. Random text alone would never get past a parser's first step. */
export function nearMisses(samples: string[], pieces: string[]): fc.Arbitrary<string> {
  const piece = fc.oneof({ weight: 5, arbitrary: fc.constantFrom(...pieces) }, fc.constantFrom(...ODD));
  const edit = fc.record({ at: fc.noBias(fc.nat()), cut: fc.nat(3), piece, times: fc.constantFrom(1, 1, 1, 1, 2, 40) });
  const edited = fc.tuple(fc.constantFrom(...samples), fc.array(edit, { maxLength: 3 })).map(([sample, edits]) =>
    edits.reduce((text, { at, cut, piece, times }) => {
      const place = at % (text.length + 1);
      return text.slice(0, place) + piece.repeat(times) + text.slice(place + cut);
    }, sample),
  );
  const joined = fc.array(piece).map((all) => all.join(""));
  return fc.oneof({ weight: 3, arbitrary: edited }, joined);
}

/** `FLEETROLL_TEST_SEEDS=100` makes a longer search. */
export const runs = (usual: number) => ({ seed: 1, numRuns: usual * Number(process.env.FLEETROLL_TEST_SEEDS ?? 1) });
