import * as z from "zod";
import { durationSchema, FIELD_DOCS } from "../../shared/model/fields.ts";
import { selectorSchema } from "../../shared/model/selector.ts";
import { code, list } from "./markdown.ts";

type Schema = z.core.$ZodType;

/** A refined schema inherits its parent's entry. */
const TYPE_NAMES = z
  .registry<{ name: string }>()
  .add(durationSchema, { name: "duration" })
  .add(selectorSchema, { name: "label selector" });

/** The schema of what a user writes, without its defaults and conversions. */
function unwrap(schema: Schema): Schema {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodPrefault) return unwrap(schema.unwrap());
  if (!(schema instanceof z.ZodPipe)) return schema;
  return unwrap(schema.in instanceof z.ZodTransform || schema.in instanceof z.ZodCustom ? schema.out : schema.in);
}

function typeOf(wrapped: Schema): string {
  const schema = unwrap(wrapped);
  const named = TYPE_NAMES.get(schema);
  if (named) return named.name;
  if (schema instanceof z.ZodUnion) return schema.options.map(typeOf).join(" or ");
  if (schema instanceof z.ZodArray) return `list of ${typeOf(schema.element)}s`;
  if (schema instanceof z.ZodObject || schema instanceof z.ZodRecord) return "map";
  if (schema instanceof z.ZodNumber) return "integer";
  return schema instanceof z.ZodBoolean ? "boolean" : "string";
}

/** The map that a field holds, alone or in a list. One with no described field, such as a toleration, is not listed. */
function findMap(wrapped: Schema): z.ZodObject | undefined {
  const schema = unwrap(wrapped);
  if (schema instanceof z.ZodArray) return findMap(schema.element);
  if (schema instanceof z.ZodUnion) return schema.options.map(findMap).find(Boolean);
  if (!(schema instanceof z.ZodObject)) return undefined;
  return Object.values<Schema>(schema.shape).some(findDocs) ? schema : undefined;
}

/** `partial()` wraps a described field in another schema. */
function findDocs(schema: Schema): ReturnType<typeof FIELD_DOCS.get> {
  return FIELD_DOCS.get(schema) ?? (schema instanceof z.ZodOptional ? findDocs(schema.unwrap()) : undefined);
}

function describeField(path: string, name: string, field: Schema): string {
  const docs = findDocs(field);
  if (!docs) throw new Error(`${path} has no description; wrap its schema in described()`);
  const presence = field instanceof z.ZodOptional ? docs.byDefault && `default ${code(docs.byDefault)}` : "required";
  const inner = unwrap(field);
  const item = inner instanceof z.ZodArray ? inner.element : inner;
  const choices = item instanceof z.ZodEnum ? ` It takes ${item.options.map(String).map(code).join(", ")}.` : "";
  return `**${code(name)}** (${[typeOf(field), presence].filter(Boolean).join(", ")}): ${docs.description}${choices}`;
}

/** A section for this map and for each inside it. `listed` has the path at which each set of fields first came. */
function describeMap(path: string, map: z.ZodObject, listed: Map<string, string>, heading = code(path)): string[] {
  const fields = Object.entries<Schema>(map.shape);
  const pathOf = (name: string): string => (path ? `${path}.${name}` : name);
  const text = list(fields.map(([name, field]) => describeField(pathOf(name), name, field)));
  const first = listed.get(text);
  if (first) return [`## ${heading}`, `The same fields as ${code(first)}.`];
  listed.set(text, path);
  const inner = fields.flatMap(([name, field]) => {
    const found = findMap(field);
    return found ? describeMap(pathOf(name) + (unwrap(field) instanceof z.ZodArray ? "[]" : ""), found, listed) : [];
  });
  return [`## ${heading}`, text, ...inner];
}

/** Every field of a kind of resource, other than `apiVersion`, `kind` and `metadata`. */
export function describeFields(resource: Schema): string[] {
  const whole = unwrap(resource);
  if (!(whole instanceof z.ZodObject)) throw new Error("A resource must be a map");
  const { apiVersion: _apiVersion, kind: _kind, metadata: _metadata, spec, ...rest } = whole.shape;
  const map = spec && findMap(spec);
  return map ? describeMap("spec", map, new Map()) : describeMap("", z.object(rest), new Map(), "Fields");
}
