// The dispatcher alone loads in a fraction of the time that all of undici takes, fetch and caches included.
declare module 'undici/lib/dispatcher/env-http-proxy-agent.js' {
  export { EnvHttpProxyAgent as default } from 'undici';
}
