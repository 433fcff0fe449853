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

/** Keeps what a function would log and count. */
export function quietTelemetry() {
  const errors: string[] = [];
  const counted: string[] = [];
  const logger = { error: (message: string) => errors.push(message) };
  return { errors, counted, logger, begin() {}, count: (metric: string) => counted.push(metric) };
}
