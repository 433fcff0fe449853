# The agent's image. docs/agent.md says how to use it.
FROM node:24-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN node scripts/build-cli.mjs

FROM node:24-slim
WORKDIR /fleetroll
COPY --from=build /source/package.json /source/LICENSE ./
COPY --from=build /source/dist ./dist
USER 65532:65532
ENTRYPOINT ["node", "/fleetroll/dist/fleetroll.js"]
CMD ["agent", "--help"]
