import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { toolReference } from '../../scripts/reference.ts';
import { INSTRUCTIONS } from '../../src/guide/instructions.ts';
import { tokens } from '../bench/measure.ts';
import { serve } from '../support/fake-portainer.ts';
import { registryOf } from '../support/in-process.ts';

// Adding a tool is a decision, so it is written down here too.
const EFFECTS = {
  read: `environment_list system_status diagnose fleet_search changes logs guide file_read portainer_proxy docker_proxy
    kubernetes_proxy container_list container_inspect container_stats docker_list image_updates disk_usage
    stack_list stack_inspect template_list git_source_list k8s_list k8s_inspect helm_list environment_group_list
    tag_list user_list team_list access_list registry_list webhook_list helm_repo_list settings_inspect
    activity_list edge_list edge_group_list edge_stack_list edge_job_list`,
  write: `undo exec file_write container_control container_update docker_save service_update data_backup data_restore bulk_update stack_deploy stack_update stack_control
    stack_rollback template_save git_source_save k8s_apply k8s_control helm_deploy environment_save
    environment_snapshot environment_group_save tag_save user_save team_save access_save registry_save
    webhook_save helm_repo_save settings_save backup edge_group_save edge_stack_save edge_job_save proxy_write`,
  delete: `docker_remove cleanup stack_delete template_delete git_source_delete k8s_delete helm_uninstall
    environment_delete environment_group_delete tag_delete user_delete team_delete registry_delete
    webhook_delete helm_repo_delete edge_group_delete edge_stack_delete edge_job_delete`,
};

const everything = registryOf({ PORTAINER_PROFILES: 'ALL,RAW' });
const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const namesOf = (registry) =>
  registry
    .list()
    .map(({ name }) => name)
    .sort();

test('every tool has the effect that was decided, and annotations that follow from it', () => {
  for (const [effect, names] of Object.entries(EFFECTS)) {
    assert.deepEqual(
      namesOf(everything).filter((name) => everything.effectOf(name) === effect),
      names.split(/\s+/).sort(),
    );
  }
  for (const { name, annotations } of everything.list()) {
    const reads = everything.effectOf(name) === 'read';
    assert.deepEqual(
      [annotations.readOnlyHint, annotations.destructiveHint, Object.keys(annotations).length],
      [reads, !reads, 4],
    );
  }
});

test('read-only mode lists the reads and nothing else', () => {
  assert.deepEqual(
    namesOf(registryOf({ PORTAINER_PROFILES: 'ALL,RAW,FILES', PORTAINER_READ_ONLY: '1' })),
    EFFECTS.read.split(/\s+/).sort(),
  );
});

test('schemas are plain enough for every client', () => {
  const lint = (schema, path) => {
    const { type, description: _, enum: choices, items, properties, required = [], ...others } = schema;
    assert.deepEqual(others, {}, path);
    assert.match(type, /^(string|integer|number|boolean|array|object)$/, path);
    assert.equal(items !== undefined, type === 'array', path);
    assert.equal(properties !== undefined, type === 'object', path);
    assert.ok(!choices || type === 'string', path);
    for (const name of required) assert.ok(name in properties, path);
    if (items) lint(items, `${path}[]`);
    for (const [name, property] of Object.entries(properties ?? {})) {
      assert.match(name, /^[a-z][a-z\d_]*$/, path);
      lint(property, `${path}.${name}`);
    }
  };
  for (const { name, inputSchema, description } of everything.list()) {
    lint(inputSchema, name);
    assert.ok(description.length > 10 && description.length < 500, name);
  }
});

test('the tool list stays within its budget', async (t) => {
  for (const [PORTAINER_PROFILES, mostTools, mostTokens] of [
    ['', 48, 7200],
    ['ALL', 99, 18_000],
  ]) {
    const { mcp } = await serve(t, {}, { PORTAINER_PROFILES });
    const listed = await mcp.client.listTools();
    const cost = tokens(JSON.stringify(listed));
    assert.ok(listed.tools.length <= mostTools && cost <= mostTokens, `${listed.tools.length} tools, ${cost} tokens`);
  }
  assert.ok(Buffer.byteLength(INSTRUCTIONS) < 2000);
});

test('prompts are offered where their tools are', async (t) => {
  const { mcp } = await serve(t);
  assert.deepEqual(
    (await mcp.client.listPrompts()).prompts.map(({ name }) => name),
    ['troubleshoot', 'update_safely', 'clean_up'],
  );
  const { messages } = await mcp.client.getPrompt({ name: 'troubleshoot', arguments: { name: 'wiki' } });
  assert.match(messages[0].content.text, /"wiki".*diagnose/s);
  const readOnly = await serve(t, {}, { PORTAINER_READ_ONLY: '1' });
  assert.equal((await readOnly.mcp.client.listPrompts()).prompts.length, 1);
});

test('the tool reference is current', () => {
  assert.ok(read('docs/tools.md') === toolReference(), 'docs/tools.md is stale: run npm run docs');
});

test('every write takes dry_run, but for those that have nothing to preview', () => {
  const without = everything
    .list()
    .filter(({ name, inputSchema }) => everything.effectOf(name) !== 'read' && !inputSchema.properties.dry_run);
  assert.deepEqual(without.map(({ name }) => name).sort(), ['backup', 'environment_snapshot', 'exec', 'proxy_write']);
});
