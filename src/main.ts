import { setFlagsFromString } from 'node:v8';
import { version } from '../package.json';
import { callTool, listTools } from './cli/commands.ts';
import { doctor } from './cli/doctor.ts';
import { HELP } from './cli/help.ts';
import { startServer } from './cli/start.ts';
import { loadConfig, SettingError } from './config.ts';
import { writesFinished } from './tool/run.ts';
import { serveStdio } from './tool/sdk.ts';

let stopServing: (() => Promise<void>) | undefined;

async function serve(): Promise<void> {
  // With memory to spare, V8 lets the heap reach four times what is in use before it collects. Twice is enough.
  setFlagsFromString('--heap-growing-percent=100');
  const config = loadConfig(process.env);
  const { registry, ctx } = startServer(config);
  if (config.transport === 'stdio') return serveStdio(registry);
  const { serveHttp } = await import('./team-server/serve.ts');
  stopServing = await serveHttp(registry, ctx, process.env);
}

let isShuttingDown = false;

/** Writes that are under way end first. A second signal leaves them to the guardian. */
async function shutDown(): Promise<void> {
  if (isShuttingDown) process.exit(1);
  isShuttingDown = true;
  await stopServing?.();
  await writesFinished();
  process.exit();
}

async function main([command, ...rest]: readonly string[]): Promise<void> {
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, shutDown);

  if (command === undefined) return serve();
  if (command === 'call') return callTool(rest);
  if (command === 'doctor') return doctor();
  if (command === 'tools') return listTools(rest);
  if (command === '--version' || command === '-v') return console.log(version);
  if (command === '--help' || command === '-h') return console.log(HELP);
  throw new SettingError(`Unknown command "${command}". See portainer-mcp --help.`);
}

main(process.argv.slice(2)).catch((error: unknown) => {
  if (!(error instanceof SettingError)) throw error;
  console.error(`portainer-mcp: ${error.message}`);
  process.exitCode = 2;
});
