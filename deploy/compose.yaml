# A team server that ends TLS itself. See docs/team-server.md.
services:
  portainer-mcp:
    build: ..
    restart: unless-stopped
    ports: ["17717:17717"]
    environment:
      PORTAINER_URL: ${PORTAINER_URL:?the address of Portainer}
      PORTAINER_MCP_AUTH_TOKEN: ${PORTAINER_MCP_AUTH_TOKEN:?from openssl rand -hex 32}
      PORTAINER_MCP_ALLOWED_HOSTS: ${PORTAINER_MCP_ALLOWED_HOSTS:?the host and port that clients use}
      PORTAINER_MCP_TRANSPORT: http
      PORTAINER_MCP_HTTP_HOST: 0.0.0.0
      PORTAINER_MCP_TLS_CERT: /tls/cert.pem
      PORTAINER_MCP_TLS_KEY: /tls/key.pem
    volumes:
      - state:/data
      - ./tls:/tls:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # A write that is under way finishes before the process ends.
    stop_grace_period: 5m

volumes:
  state:
