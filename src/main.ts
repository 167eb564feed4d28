import { version } from '../package.json';
import { callTool, listTools } from './cli/commands.ts';
import { HELP } from './cli/help.ts';
import { loadConfig, SettingError } from './config.ts';
import { createServer } from './server.ts';
import { writesFinished } from './tool/run.ts';
import { serveStdio } from './tool/sdk.ts';

async function serve(): Promise<void> {
  const { registry } = createServer(loadConfig(process.env));
  await serveStdio(registry);
}

async function main([command, ...rest]: readonly string[]): Promise<void> {
  // A client that goes away must not take a half-done write with it.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process.on(signal, () => void writesFinished().then(() => process.exit()));

  if (command === undefined) return serve();
  if (command === 'call') return callTool(rest);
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
