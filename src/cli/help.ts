export const HELP = `portainer-mcp: an MCP server for Portainer

Usage:
  portainer-mcp                    serve MCP over stdio, or over HTTP with PORTAINER_MCP_TRANSPORT=http
  portainer-mcp doctor             check the address, TLS, key and each environment
  portainer-mcp tools [TOOL]       list the tools, or show one's arguments
  portainer-mcp call TOOL [JSON]   call a tool; "-" reads the JSON from standard input
  portainer-mcp --version | --help

Settings are environment variables:
  PORTAINER_URL        such as https://portainer.example.com:9443 (required)
  PORTAINER_API_KEY    an access token from My account in Portainer (required)
  PORTAINER_PROFILES   DOCKER,KUBERNETES,GITOPS,EXEC,FILES by default; also ADMIN, EDGE, ALL and RAW
  PORTAINER_READ_ONLY  1 removes every tool that writes
  PORTAINER_CA_FILE    the certificate to trust, if it is self-signed
The rest are in docs/settings.md.`;
