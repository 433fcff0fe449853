import * as z from "zod";
import { durationSchema, FIELD_DOCS } from "../../shared/model/fields.ts";
import { OWN_API_VERSION, SERVER_METADATA } from "../../shared/model/metadata.ts";
import { dnsLabelSchema, objectNameSchema, shortNameSchema } from "../../shared/model/names.ts";
import { KINDS } from "./parse-resource.ts";

type JsonSchema = z.core.JSONSchema.BaseSchema;

export const LOADED_KINDS = await Promise.all(
  KINDS.map(async (each) => ({ ...each, schema: await each.loadSchema() })),
);

/** The newest draft that editors agree on. */
const DIALECT = "http://json-schema.org/draft-07/schema#";
const PLACEHOLDER: JsonSchema = { type: "string", pattern: "\\$\\{" };
const LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

/** zod cannot translate a rule that is a function, so the commonest are repeated here as patterns. */
const RULES = z
  .registry<{ pattern: string; maxLength?: number }>()
  .add(dnsLabelSchema, { pattern: `^${LABEL}$`, maxLength: 63 })
  .add(shortNameSchema, { pattern: `^${LABEL}(\\.${LABEL})*$`, maxLength: 63 })
  .add(objectNameSchema, { pattern: `^${LABEL}(\\.${LABEL})*$`, maxLength: 253 })
  .add(durationSchema, { pattern: "^\\+?(0|((\\d+(\\.\\d*)?|\\.\\d+)(ns|[u\u00b5\u03bc]s|ms|s|m|h|d))+)$" });

function translate(schema: z.core.$ZodType): JsonSchema {
  const { $schema: _dialect, ...translated } = z.toJSONSchema(schema, {
    target: "draft-7",
    io: "input",
    metadata: RULES,
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      // A required selector is checked for its presence first, and only then for its shape.
      if (zodSchema instanceof z.ZodPipe && zodSchema.in instanceof z.ZodCustom)
        Object.assign(jsonSchema, translate(zodSchema.out));
      const description = FIELD_DOCS.get(zodSchema)?.description;
      if (description) jsonSchema.description = description;
    },
  });
  return translated;
}

/** A file may have a placeholder for any scalar. An unknown field is marked even where fleetroll only warns of it. */
function relaxForFiles(schema: JsonSchema | boolean): JsonSchema | boolean {
  if (typeof schema === "boolean") return schema;
  const { type, properties, additionalProperties, items, anyOf } = schema;
  if (properties) {
    const fields = Object.entries(properties).map(([name, field]) => [name, relaxForFiles(field)]);
    return { ...schema, properties: Object.fromEntries(fields), additionalProperties: false };
  }
  if (additionalProperties) return { ...schema, additionalProperties: relaxForFiles(additionalProperties) };
  if (items && !Array.isArray(items)) return { ...schema, items: relaxForFiles(items) };
  if (anyOf) return { ...schema, anyOf: anyOf.map(relaxForFiles).filter((form) => typeof form === "object") };
  const takesAnyText = type === "string" && !schema.enum && !schema.pattern;
  return takesAnyText ? schema : { anyOf: [schema, PLACEHOLDER] };
}

/** With what `get` and `kubectl get` add, which is dropped on reading. */
function schemaOf({ kind, schema }: (typeof LOADED_KINDS)[number]): JsonSchema {
  const written = relaxForFiles(translate(schema));
  const metadata = typeof written === "object" && written.properties?.metadata;
  if (typeof written !== "object" || typeof metadata !== "object") throw new Error(`${kind} has no metadata`);
  const added = Object.fromEntries([...SERVER_METADATA].map((name) => [name, { doNotSuggest: true }]));
  const properties = {
    ...written.properties,
    metadata: { ...metadata, properties: { ...metadata.properties, ...added } },
    status: { doNotSuggest: true },
  };
  return { title: kind, ...written, properties };
}

function matchingFields(fields: Record<string, string>): JsonSchema {
  const properties = Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, { const: value }]));
  return { properties, required: Object.keys(fields) };
}

/** Other kinds pass, as they do in fleetroll's files. */
function anyResource(): JsonSchema {
  const ownKinds = KINDS.filter(({ apiVersion }) => apiVersion === OWN_API_VERSION).map(({ kind }) => kind);
  const rule = (condition: JsonSchema, consequence: JsonSchema): JsonSchema =>
    // biome-ignore lint/suspicious/noThenProperty: it is JSON Schema's keyword
    ({ if: condition, then: consequence });
  return {
    title: "fleetroll resource",
    type: "object",
    required: ["apiVersion", "kind"],
    properties: {
      apiVersion: { type: "string", examples: [...new Set(KINDS.map(({ apiVersion }) => apiVersion))] },
      kind: { type: "string", examples: KINDS.map(({ kind }) => kind) },
    },
    allOf: [
      rule(matchingFields({ apiVersion: OWN_API_VERSION }), { properties: { kind: { enum: ownKinds } } }),
      ...LOADED_KINDS.map((each) =>
        rule(matchingFields({ apiVersion: each.apiVersion, kind: each.kind }), schemaOf(each)),
      ),
    ],
  };
}

/** By the name of the file that the build writes each to. None refers to another, so any can be copied alone. */
export function jsonSchemas(): Record<string, JsonSchema> {
  return Object.fromEntries([
    ["resource.json", { $schema: DIALECT, ...anyResource() }],
    ...LOADED_KINDS.map((each) => [`${each.kind.toLowerCase()}.json`, { $schema: DIALECT, ...schemaOf(each) }]),
  ]);
}
