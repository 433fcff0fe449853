import { RemovalPolicy } from "aws-cdk-lib";
import { AttributeType, BillingMode, type ITable, ProjectionType, Table } from "aws-cdk-lib/aws-dynamodb";
import { type IKey, Key } from "aws-cdk-lib/aws-kms";
import type { Construct } from "constructs";
import { TABLE } from "../shared/adapters/aws/settings.ts";

// Under another id, here or above, CloudFormation would make an empty table and a new key.

export function createTable(scope: Construct): ITable {
  const table = new Table(scope, "Table", {
    partitionKey: { name: TABLE.partitionKey, type: AttributeType.STRING },
    sortKey: { name: TABLE.sortKey, type: AttributeType.STRING },
    billingMode: BillingMode.PAY_PER_REQUEST,
    pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
    deletionProtection: true,
    removalPolicy: RemovalPolicy.RETAIN,
  });
  table.addGlobalSecondaryIndex({
    indexName: TABLE.dueIndex.name,
    partitionKey: { name: TABLE.dueIndex.partitionKey, type: AttributeType.STRING },
    sortKey: { name: TABLE.dueIndex.sortKey, type: AttributeType.NUMBER },
    projectionType: ProjectionType.KEYS_ONLY,
  });
  return table;
}

export function createKey(scope: Construct): IKey {
  return new Key(scope, "Key", {
    description: "Encrypts the cluster credentials and Secrets in fleetroll's table",
    enableKeyRotation: true,
    removalPolicy: RemovalPolicy.RETAIN,
  });
}
