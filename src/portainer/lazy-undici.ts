// A chunk of its own, loaded on first use. Importing undici itself that way would give only its default export.
export { Pool, ProxyAgent, WebSocket } from 'undici';
