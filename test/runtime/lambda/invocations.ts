import type { Delivery } from "../../../shared/adapters/queue.ts";

export function eventOf(deliveries: Pick<Delivery, "body" | "receipt" | "receives">[]) {
  const Records = deliveries.map(({ body, receipt, receives }) => ({
    messageId: receipt,
    receiptHandle: receipt,
    body,
    attributes: { ApproximateReceiveCount: String(receives) },
  }));
  return { Records };
}
