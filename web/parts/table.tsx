import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { formatNumber } from "./status.tsx";

const ROWS_AT_FIRST = 50;

export interface Row {
  key: string;
  class?: string;
  header: ComponentChildren;
  /** By their columns' titles, which are the same in every row. */
  cells: [title: string, ComponentChildren][];
}

interface Props<Item> {
  class: string;
  /** The title of the first column. */
  header: string;
  items: Item[];
  rowOf(item: Item): Row;
}

/** On a narrow screen each row becomes a list of its cells, labelled by their columns. */
export function Table<Item>({ class: name, header, items, rowOf }: Props<Item>): VNode {
  const [limit, setLimit] = useState(ROWS_AT_FIRST);
  const rows = items.slice(0, limit).map(rowOf);
  const columns = [header, ...(rows[0]?.cells.map(([title]) => title) ?? [])];
  return (
    <>
      <table class={name}>
        <thead>
          <tr>
            {columns.map((title) => (
              <th key={title} scope="col">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={row.key} class={row.class}>
              <th scope="row">{row.header}</th>
              {row.cells.map(([title, content]) => (
                <td key={title} data-column={title}>
                  {content}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {items.length > limit && (
        <button type="button" onClick={() => setLimit(limit + 2 * ROWS_AT_FIRST)}>
          Show more ({formatNumber(items.length - limit)} left)
        </button>
      )}
    </>
  );
}
