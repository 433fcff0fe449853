/** The keys of the DynamoDB table, on which the construct and the adapter agree. */
export const TABLE = {
  /** Strings. The partition is stored as it is, so that a policy can name it. */
  partitionKey: "pk",
  sortKey: "sk",
  /** Sparse, and of keys only. Its partition key is a string, and its sort key a number. */
  dueIndex: { name: "due", partitionKey: "shard", sortKey: "due" },
} as const;

/** The names in a data key's encryption context, which hold the binding. */
export const ENCRYPTION_CONTEXT = { kind: "fleetroll:kind", name: "fleetroll:name" } as const;
