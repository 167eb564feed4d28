import type { ContainerSummary } from '../../model/docker.ts';

/** Portainer ends a deploy after 15 minutes. */
export const DEPLOY_LIMIT_MS = 16 * 60_000;

/** Compose makes a container before it stops the old one, and starts it only once what it depends on is ready. */
export const isBeingReplaced = ({ State }: ContainerSummary): boolean => State === 'created' || State === 'removing';
