# The agent's image. docs/guides/connect-an-agent.md says how to use it.
FROM node:24-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN node scripts/build-cli.mjs

FROM node:24-slim
WORKDIR /fleetroll
COPY package.json package-lock.json LICENSE ./
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund --cache=/tmp/npm && rm -r /tmp/npm
COPY --from=build /source/dist ./dist
USER 65532:65532
ENTRYPOINT ["node", "/fleetroll/dist/fleetroll.js"]
CMD ["agent", "--help"]
