import type { VNode } from "preact";
import { useCaller } from "../api.ts";
import { addPipelineFlag, pipelineFlag, splitAtCommands } from "../commands/command-line.ts";

export function usePipelineFlag(): string {
  return pipelineFlag(useCaller(), location.href);
}

/** A line breaks between its words, and not after the dashes of a flag. */
function CommandLine({ text }: { text: string }): VNode {
  const words = text.split(/(?<= )/);
  return (
    <code>
      {words.map((word, index) => (
        <span key={index} class="whole">
          {word}
        </span>
      ))}
    </code>
  );
}

/** A sentence of the server's. Any command that it suggests is made to reach this page's pipeline. */
export function Message({ text = "" }: { text: string | undefined }): VNode {
  const flag = usePipelineFlag();
  const parts = splitAtCommands(text).map((part) => addPipelineFlag(part, flag));
  return <>{parts.map((part, index) => (index % 2 === 0 ? part : <CommandLine key={index} text={part} />))}</>;
}

/** A list with a heading, or nothing. */
export function Sentences({ title, texts }: { title: string; texts: string[] }): VNode | null {
  if (texts.length === 0) return null;
  return (
    <div>
      <h3>{title}</h3>
      <ul class="sentences">
        {texts.map((text) => (
          <li key={text}>
            <Message text={text} />
          </li>
        ))}
      </ul>
    </div>
  );
}
