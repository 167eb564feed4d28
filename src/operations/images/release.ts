import { parseImage } from '../../base/image-reference.ts';
import type { Labels } from '../../model/docker.ts';

export interface Release {
  readonly version?: string;
  /** Where its code is, and so its release notes. */
  readonly source?: string;
}

const OCI = 'org.opencontainers.image';
const LONGEST_LABEL = 200;

/** What the labels of the image called `name` say that it is. */
export function releaseOf(name: string, labels: Labels | null | undefined): Release {
  const label = (key: string): string | undefined => labels?.[key]?.trim().slice(0, LONGEST_LABEL) || undefined;
  const version = label(`${OCI}.version`);
  // Every image that is built on Ubuntu's has its version, until it sets its own.
  const isOfBase =
    [label(`${OCI}.ref.name`), label(`${OCI}.title`)].includes('ubuntu') &&
    /^\d\d\.(04|10)$/.test(version ?? '') &&
    !parseImage(name)?.repository.endsWith('/ubuntu');
  return {
    version: (isOfBase ? undefined : version) ?? label('org.label-schema.version'),
    source: [label(`${OCI}.source`), label('org.label-schema.vcs-url')].find((link) =>
      /^https?:\/\/\S+$/.test(link ?? ''),
    ),
  };
}
