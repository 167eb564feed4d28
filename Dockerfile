FROM node:22-alpine AS build
WORKDIR /build
COPY package.json package-lock.json tsconfig.json ./
RUN npm ci --ignore-scripts
COPY scripts scripts
COPY src src
RUN npm run build

FROM node:22-alpine
COPY --from=build /build/dist /app
RUN mkdir -m 700 /data && chown 1000:1000 /data
ENV PORTAINER_MCP_STATE_DIR=/data
USER 1000:1000
VOLUME /data
EXPOSE 17717
ENTRYPOINT ["node", "/app/main.js"]
