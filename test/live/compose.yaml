# Runs the live suite against a throwaway Portainer, over a Docker engine of its own. See CONTRIBUTING.md.
# All three share one network, because tests serve git repositories and templates to Portainer on loopback.
name: portainer-mcp-test
services:
  engine:
    image: docker:28-dind
    privileged: true
    command: [dockerd, --host, "unix:///run/engine/docker.sock"]
    volumes: ["socket:/run/engine"]
    healthcheck: { test: [CMD, docker, --host, "unix:///run/engine/docker.sock", info], interval: 1s, retries: 60 }

  portainer:
    image: portainer/portainer-ce:${PORTAINER_VERSION:-lts}
    network_mode: service:engine
    command:
      - --host=unix:///run/engine/docker.sock
      - --admin-password-file=/password
      - --templates=http://127.0.0.1:8090/templates.json
    volumes: ["socket:/run/engine"]
    configs: [password]
    depends_on:
      engine: { condition: service_healthy }

  tests:
    image: node:22
    network_mode: service:engine
    working_dir: /project
    volumes: ["../..:/project", "/project/node_modules", "/project/dist"]
    configs: [password]
    environment:
      PORTAINER_TEST_URL: http://127.0.0.1:9000
      PORTAINER_TEST_DISPOSABLE: "1"
    command:
      [sh, -c, "npm ci && PORTAINER_TEST_API_KEY=$$(node --import tsx scripts/test-key.ts /password) npm run test:live"]
    depends_on: [portainer]

configs:
  password: { content: throwaway-password }

volumes:
  socket:
