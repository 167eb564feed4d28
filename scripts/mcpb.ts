// Packs the built server for one-click desktop install. Packing validates the manifest.
import { copyFileSync, cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { packExtension } from '@anthropic-ai/mcpb';
import manifest from '../deploy/manifest.json';
import { version } from '../package.json';

const folder = mkdtempSync(join(tmpdir(), 'portainer-mcpb-'));
writeFileSync(join(folder, 'manifest.json'), JSON.stringify({ ...manifest, version }, null, 2));
cpSync('dist', join(folder, 'dist'), { recursive: true });
copyFileSync('LICENSE', join(folder, 'LICENSE'));
const isPacked = await packExtension({ extensionPath: folder, outputPath: process.argv[2] ?? 'portainer-mcp.mcpb' });
rmSync(folder, { recursive: true });
process.exitCode = isPacked ? 0 : 1;
